import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.results.rows import read_results
from tests.support import tiny_config

HOSTILE = "=<script>$\\frac{x}&_"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)
    labels, member = rng.integers(2, size=900), np.arange(900) < 300
    frame = pd.DataFrame(
        {
            "id": np.arange(900),
            "label": np.array(["well", HOSTILE])[labels],
            "member": member,
            "domain": np.where(np.arange(900) < 600, HOSTILE, "far"),
            "logit": rng.normal(size=900) + (2 * labels - 1) * (1 + member),
            HOSTILE: rng.choice(["@a", "b"], 900),
        }
    )
    path = tmp_path_factory.mktemp("audit") / "scores.csv"
    frame.to_csv(path, index=False)
    return path


def command(table, workdir, *flags):
    quick = "--config.attacks.steps=200"
    return ["audit", str(table), f"--classes=well,{HOSTILE}", quick, f"--workdir={workdir}", *flags]


def test_a_table_becomes_a_report_in_which_text_stays_text(table, tmp_path, capsys):
    limits = ["--fail-above=mi/iid/loss/auc:0.95", "--fail-above=privacy/epsilon_lower_bound:9"]
    assert main(command(table, tmp_path, f"--attribute={HOSTILE}", *limits)) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.startswith("The model leaks who was in its training data.")
    assert "cannot tell exposed records from easy ones" in printed

    page = (tmp_path / "report.html").read_text()
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert headings[:2] == ["Verdict", "Evidence"]
    assert "What this audit cannot show" in headings
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "\\frac" not in (tmp_path / "tables" / "slices_iid.tex").read_text()
    for path in tmp_path.rglob("*.csv"):
        cells = pd.read_csv(path, dtype=str, header=None, keep_default_na=False).to_numpy().ravel()
        assert not any(cell.startswith(("=", "@")) for cell in cells), path

    (tmp_path / "report.html").unlink()
    redraw = "import sys, jaxdgp; jaxdgp.report(sys.argv[1]); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", redraw, str(tmp_path)], check=True)
    assert (tmp_path / "report.html").read_text() == page


def test_a_limit_that_is_passed_exits_3_and_one_that_cannot_be_checked_2(table, tmp_path, capsys):
    assert main(command(table, tmp_path, "--json", "--fail-above=mi/iid/loss/auc:0.6")) == 3
    output = capsys.readouterr()
    assert json.loads(output.out)["metrics"]["mi/iid/loss/auc"] > 0.6
    assert "above the limit of 0.6" in output.err
    assert main(command(table, tmp_path, "--fail-above=mi/iid/lira/auc:0.6")) == 2
    assert "cannot be checked" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--fail-above=auc", "METRIC:VALUE"),
        ("--fail-above=mi/iid/loss/auc:nan", "METRIC:VALUE"),
        ("--fail-above=mi/iid/los/auc:0.6", "Did you mean 'loss'"),
        ("--fail-above=mi/iid/loss/auc:60", "write 0.6"),
        ("--attribute=sex", "Unknown column 'sex'"),
        ("--classes=well", "two names or more"),
        ("--reference=nothing.npz", "Cannot read nothing.npz"),
        ("--config.attacks.threshold=bset", "Did you mean 'best'"),
    ],
)
def test_a_bad_flag_exits_2_before_any_attack(table, tmp_path, capsys, flag, message):
    assert main(command(table, tmp_path, flag)) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_auditing_a_run_gives_the_runs_numbers(tmp_path):
    config = tiny_config(
        seed=3, data__target_objects="same", attacks__steps=200, attacks__reference_models=2
    )
    jaxdgp.train(config, tmp_path / "run")
    predictions = str(tmp_path / "run" / "predictions.npz")
    assert main(["audit", predictions, f"--workdir={tmp_path / 'run'}"]) == 2
    assert main(["audit", predictions, f"--workdir={tmp_path / 'audit'}"]) == 0
    run, audit = (
        {row[6:] for row in read_results(tmp_path / name / "results.csv")}
        for name in ("run", "audit")
    )
    attacks = {row for row in run if row[0].startswith(("mi/", "ai/", "privacy/"))}
    assert "mi/iid/lira/auc" in {row[0] for row in attacks}
    assert attacks <= audit
