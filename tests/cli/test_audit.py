import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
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
    limits = ["--fail-above=mi/iid/loss/auc:0.95", "--fail-above=mi/ood/loss/auc:0.95"]
    assert main(command(table, tmp_path, f"--attribute={HOSTILE}", *limits)) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.startswith("The model leaks who was in its training data.")
    assert "cannot tell exposed records from easy ones" in printed

    page = (tmp_path / "report.html").read_text()
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert headings[:3] == ["Verdict", "What it means", "Evidence"]
    assert page.index('id="table-sign_off"') < page.index("Signature") < page.index("<h2>What")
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
        ("--covariates=age", "Unknown column 'age'"),
        ("--fail-above=mi/iid/best/auc/low:0.6", "Did you mean 'ci_low'"),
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


def scores(path, seed=0, rows=200, **changes):
    """A model that leaks nothing, in a file without domains."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows)
    columns = {"label": labels, "member": np.arange(rows) % 2, "age": rng.integers(20, 90, rows)}
    frame = pd.DataFrame(columns | {"logit": rng.normal(size=rows) + 2 * labels - 1})
    frame["id"] = np.arange(rows)
    frame.assign(**changes).to_csv(path / "p.csv", index=False)
    halves, others = rng.random((2, rows)) < 0.5, rng.normal(size=(4, rows)) + 2 * labels - 1
    np.savez(
        path / "r.npz",
        logits=others[..., None] * [0, 1],
        member=np.r_[halves, ~halves],
        id=frame["id"],
    )
    flags = ["--config.attacks.steps=0", f"--reference={path / 'r.npz'}"]
    return ["audit", str(path / "p.csv"), *flags, f"--workdir={path / 'out'}"]


@pytest.fixture
def _no_drawing(monkeypatch):
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")


@pytest.mark.usefixtures("_no_drawing")
def test_a_limit_on_an_end_of_the_interval(tmp_path, capsys):
    words = [*scores(tmp_path), "--random-split"]
    assert main(words) == 0
    rows = read_results(tmp_path / "out" / "results.csv")
    (auc,) = [row for row in rows if (row.metric, row.slice) == ("mi/iid/best/auc", "")]
    below, above = (auc.ci_low + auc.value) / 2, (auc.ci_high + auc.value) / 2
    gates = {f":{below}": 3, f"/ci_low:{below}": 0, f":{above}": 0, f"/ci_high:{above}": 3}
    for gate, status in gates.items():
        assert main([*words, f"--fail-above=mi/iid/best/auc{gate}"]) == status
    assert f"mi/iid/best/auc/ci_high is {auc.ci_high:.4g}, above" in capsys.readouterr().err


@pytest.mark.usefixtures("_no_drawing")
@pytest.mark.parametrize(
    ("metric", "flag"),
    [
        ("mi/iid/best/auc", "--random-split"),
        ("verdict/memorisation", "--random-split"),
        ("mi/matched/best/auc", "--covariates=age"),
    ],
)
def test_a_gate_that_cannot_be_checked_names_the_flag_that_helps(tmp_path, capsys, metric, flag):
    words = [*scores(tmp_path), f"--fail-above={metric}:0.9"]
    assert main(words) == 2
    assert flag.split("=")[0] in capsys.readouterr().err.splitlines()[-1]
    assert main([*words, flag]) == 0


@pytest.mark.usefixtures("_no_drawing")
def test_a_misreading_is_said_first_and_no_gate_passes_on_it(tmp_path, capsys):
    words = scores(tmp_path, logit=lambda frame: -frame["logit"])
    assert main(words) == 0
    assert capsys.readouterr().out.startswith("The predictions may have been misread.")
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("may have been misread") < page.index("no evidence of a leak")
    assert main([*words, "--fail-above=mi/all/loss/auc:0.99"]) == 2
    assert "may have been misread" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("name", ["model.joblib", "model.PKL.gz", "net.v2.pt"])
def test_a_saved_model_is_never_opened_and_gets_three_lines_that_work(tmp_path, capsys, name):
    x, path = np.arange(8.0)[:, None], tmp_path / name
    path.write_bytes(b"never read")
    assert main(["audit", str(path), f"--workdir={tmp_path / 'out'}"]) == 2
    lines = re.findall(r"^    (.*)", capsys.readouterr().err, re.M)
    assert len(lines) == 3
    assert not (tmp_path / "out").exists()
    if name.endswith(".pt"):
        torch = pytest.importorskip("torch")
        names = {"net": torch.nn.Linear(1, 2)}
        torch.save(names["net"].state_dict(), path)
    else:
        names = {}
        joblib.dump(LogisticRegression().fit(x, x[:, 0] > 3), path)
    exec("\n".join(lines[:2]), names)
    assert {"model", "net"} & set(names)
    assert "jaxdgp.audit_model(" in lines[2]


@pytest.mark.usefixtures("_no_drawing")
def test_a_table_in_another_encoding(tmp_path):
    words, path = scores(tmp_path, domain="Київ"), tmp_path / "p.csv"
    path.write_bytes(path.read_text(encoding="utf-8").encode("cp1251"))
    assert main([*words, "--encoding=windows-1251"]) == 0
    assert json.loads((tmp_path / "out" / "audit.json").read_bytes())["data"]["sources"] == ["Київ"]


@pytest.mark.usefixtures("_no_drawing")
def test_no_code_that_a_runs_folder_names_is_run(tmp_path, capsys):
    stored = Path(__file__).parents[1] / "fixtures/format_1/study/runs/matchdg-seed0"
    run = shutil.copytree(stored, tmp_path / "run")
    (tmp_path / "theirs.py").write_text("raise SystemExit('It ran.')")
    config = json.loads((run / "config.json").read_text())
    config["attacks"] |= {"steps": 0, "extra": [str(tmp_path / "theirs.py")]}
    (run / "config.json").write_text(json.dumps(config))
    assert main(["audit", str(run), f"--workdir={tmp_path / 'out'}"]) == 0
    assert "only if named again" in capsys.readouterr().err


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize(
    ("limit", "references", "status"),
    [
        ("mi/iid/best/tpr@0.01:0.9", False, 2),
        ("verdict/alarm:1", False, 2),
        ("mi/iid/best/auc:0.5", False, 3),
        ("mi/iid/loss/auc:0.9", False, 0),
        ("mi/iid/best/tpr@0.01:0.9", True, 0),
    ],
)
def test_weak_attacks_can_fail_a_model_but_not_pass_it(table, capsys, limit, references, status):
    rng = np.random.default_rng(0)
    halves = rng.random((2, 900)) < 0.5
    sign = np.where(pd.read_csv(table)["label"] == "well", -1, 1)
    logits = (rng.normal(size=(4, 900)) + 1.5 * sign)[..., None] * [0, 1]
    np.savez("others.npz", logits=logits, member=np.r_[halves, ~halves], id=np.arange(900))
    flags = [f"--fail-above={limit}", "--config.attacks.steps=0"]
    flags += ["--reference=others.npz"] if references else []
    words = [word for word in command(table, "audit", *flags) if "steps=200" not in word]
    assert main(words) == status
    assert ("--reference" in capsys.readouterr().err) == (status == 2)
