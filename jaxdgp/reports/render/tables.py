"""A table of a report, and its CSV, Markdown and LaTeX forms."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxdgp.reports.render import text
from jaxdgp.storage.tables import csv_text

_LONGEST_UNWRAPPED = 40


class Cell(NamedTuple):
    """A value, with its interval or another detail in smaller type."""

    value: str
    detail: str = ""
    strong: bool = False
    bounds: tuple[str, str] | None = None  # The interval in `detail`, for columns of its own.


@dataclasses.dataclass(frozen=True)
class ReportTable:
    """Rows of plain text. In the caption, `backticks` mark code.

    Attributes:
      name: the stem of its files under ``tables/``.
      rows: of `Cell` values; anything else is shown as its text.
      text_columns: how many leading columns hold words. The rest are numbers, set to the right.
      stamp: a warning that every form of the table carries.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1
    stamp: str = ""

    @property
    def full_caption(self) -> str:
        return f"{self.caption} {self.stamp}".strip()

    @property
    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(str(c)) for c in row] for row in self.rows]


def interval_cell(
    value: float | None,
    low: float | None = None,
    high: float | None = None,
    *,
    scale: float = 100.0,
    digits: int = 1,
    signed: bool = False,
) -> Cell:
    """A value and its interval. By default a fraction becomes a percentage."""

    def show(x: float | None) -> str:
        return text.number(None if x is None else scale * x, digits, signed=signed)

    if text.MISSING in (show(value), show(low), show(high)) or low == high:
        return Cell(show(value))
    return Cell(show(value), f"[{show(low)}, {show(high)}]", bounds=(show(low), show(high)))


def to_csv(table: ReportTable) -> str:
    """The table as shown, with each bound and detail in a column of its own."""

    def plain(value: str) -> str:
        return "" if value == text.MISSING else value.replace(text.MINUS, "-")

    columns: list[tuple[str, list[str]]] = []
    rows = table.cells
    for index, name in enumerate(table.header):
        cells = [row[index] for row in rows]
        columns.append((name, [plain(cell.value) for cell in cells]))
        if any(cell.bounds for cell in cells):
            for side, word in enumerate(("low", "high")):
                bounds = [plain(cell.bounds[side]) if cell.bounds else "" for cell in cells]
                columns.append((f"{name} {word}", bounds))
        elif any(cell.detail for cell in cells):
            columns.append((f"{name} detail", [plain(cell.detail) for cell in cells]))
    if table.stamp:
        columns.append(("Note", [table.stamp] * len(rows)))
    header, values = zip(*columns, strict=True)
    return csv_text(header, zip(*values, strict=True))


def to_markdown(table: ReportTable) -> str:
    def show(cell: Cell) -> str:
        value = text.for_markdown(cell.value)
        return (
            f"{f'**{value}**' if cell.strong else value} {text.for_markdown(cell.detail)}".strip()
        )

    rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
    rows = [map(text.for_markdown, table.header), rule, *(map(show, row) for row in table.cells)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([text.for_markdown(table.full_caption.replace("`", "")), "", *lines, ""])


def to_latex(table: ReportTable) -> str:
    """A ``table`` float that shrinks to the line. Its first lines say what it needs."""

    def show(cell: Cell) -> str:
        value = text.for_latex(cell.value)
        value = rf"\textbf{{{value}}}" if cell.strong else value
        return rf"{value} {{\scriptsize {text.for_latex(cell.detail)}}}" if cell.detail else value

    caption = re.sub(r"`([^`]+)`", r"\\texttt{\1}", text.for_latex(table.full_caption))
    body = "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            r"\setlength{\belowcaptionskip}{1ex}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{table.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{_latex_columns(table)}}}",
            r"\toprule",
            " & ".join(map(text.for_latex, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(show, row)) + r" \\" for row in table.cells),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )
    needs = [r"Needs \usepackage{array,booktabs,graphicx}"]
    if not body.isascii():
        needs += [
            "It has letters beyond ASCII, and pdfLaTeX lacks many of those (Cyrillic, Chinese).",
            r"Compile with XeLaTeX, \usepackage{fontspec} and a font that has them,",
            r"such as \setmainfont{WenQuanYi Micro Hei}. Letters that it lacks do not print.",
        ]
    return "".join(f"% {line}\n" for line in needs) + body


def _latex_columns(table: ReportTable) -> str:
    """Columns of sentences wrap. On one line they would shrink the table past reading."""
    rows = table.cells
    long = [
        any(len(row[index].value + row[index].detail) > _LONGEST_UNWRAPPED for row in rows)
        for index in range(table.text_columns)
    ]
    wrapped = rf">{{\raggedright\arraybackslash}}p{{{1.1 / max(2, sum(long)):.2f}\linewidth}}"
    numbers = "r" * (len(table.header) - table.text_columns)
    return "".join(wrapped if each else "l" for each in long) + numbers
