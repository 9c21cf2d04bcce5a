import csv
import io
import re
import shutil
import subprocess

import pytest

from jaxdgp.reports.render.tables import (
    Cell,
    ReportTable,
    interval_cell,
    to_csv,
    to_latex,
    to_markdown,
)

AWKWARD = "[a|b] & 50% $x_1^2$ {#~} \\input <i>\nz"
TABLE = ReportTable(
    "t",
    f"Of `a_b` and {AWKWARD}",
    ["Name", "Value"],
    [
        [AWKWARD, interval_cell(-0.012, -0.03, 0.006, signed=True)._replace(strong=True)],
        ["*=SUM(A1)", interval_cell(None)],
        ["=SUM(A1)", Cell("\N{BLACK CIRCLE}\N{DAGGER}")],
    ],
    stamp="Oracle.",
)


def test_csv_has_plain_numbers_and_no_formula():
    assert list(csv.reader(io.StringIO(to_csv(TABLE)))) == [
        ["Name", "Value", "Value low", "Value high", "Note"],
        [AWKWARD, "-1.2", "-3.0", "+0.6", "Oracle."],
        ["*=SUM(A1)", "", "", "", "Oracle."],
        ["'=SUM(A1)", "\N{BLACK CIRCLE}\N{DAGGER}", "", "", "Oracle."],
    ]


def test_markdown_rows_keep_their_columns():
    caption, _, *rows = to_markdown(TABLE).splitlines()
    assert caption.endswith("Oracle.")
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [3] * 5
    assert "<i>" not in rows[2].replace("\\<", "")


def test_latex_has_no_stray_special_character():
    latex = to_latex(TABLE)
    assert latex.isascii()
    assert "\\input" not in latex
    body = re.sub(
        r"\\[&%$#_{}]|\$(-|\\bullet)\$|%$|width>|>(?={)", "", latex.split("\n", 1)[1], flags=re.M
    )
    assert not re.search(r"[%$#_^~<>|]", body)
    assert body.count("{") == body.count("}")
    rows = [line for line in body.splitlines() if line.endswith("\\\\")]
    assert [row.count("&") for row in rows] == [1] * 4
    assert not any(row.startswith(("[", "*")) for row in rows)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    head = r"\documentclass{article}\usepackage{array,booktabs,graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{head}\n{to_latex(TABLE)}\\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


FOREIGN = ReportTable("t", "Сайты.", ["Site", "北京"], [["Москва", "1"]])


def test_latex_says_what_other_scripts_need():
    assert "fontspec" not in to_latex(TABLE)
    assert "XeLaTeX, \\usepackage{fontspec}" in to_latex(FOREIGN).partition("\\begin")[0]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xelatex"), reason="needs xelatex and the font")
def test_other_scripts_compile_with_what_the_header_names(tmp_path):
    latex = to_latex(FOREIGN)
    preamble = "".join(re.findall(r"\\(?:usepackage|setmainfont){.*?}", latex))
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}{preamble}\\begin{{document}}\n{latex}\\end{{document}}"
    )
    done = subprocess.run(["xelatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert "Missing character" not in (tmp_path / "t.log").read_text()
