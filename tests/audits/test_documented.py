"""The examples of the manual run as they are printed, and give what it says."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
from jaxdgp.results.rows import read_results
from jaxdgp.workflows.audits.archives import read_archive
from jaxdgp.workflows.audits.table_file import read_table_file
from tests.audits import large_file
from tests.support import blocks

PAGES = ("auditing.md", "audit-reference.md")


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")

    def run(page, word):
        (code,) = [each for each in blocks(page, "python") if word in each]
        names = {}
        exec(code, names)
        return code, names

    return run


def metrics(folder):
    return {r.metric: r.value for r in read_results(Path(folder, "results.csv")) if not r.slice}


def test_no_example_goes_untested():
    counts = [len(blocks(page, kind)) for page in PAGES for kind in ("python", "bash")]
    assert counts == [4, 2, 0, 1]


def test_a_scikit_learn_pipeline_is_audited_in_five_lines(example, capsys):
    code, _ = example("auditing.md", "make_pipeline")
    assert len(code.splitlines()) <= 5
    assert capsys.readouterr().out.startswith(blocks("auditing.md", "text")[0].split("...")[0])
    assert metrics("audits/forest")["mi/all/lira/auc"] > 0.9
    assert "LiRA" in Path("audits/forest/report.html").read_text()
    assert len(list(Path("audits/forest/references").iterdir())) == 16


def test_a_regression_is_audited_in_five_lines(example):
    code, _ = example("auditing.md", "Regressor")
    assert len(code.splitlines()) <= 5
    found = metrics("audits/regression")
    assert found["verdict/memorisation"] == 1
    assert found["ai/sex/query/members"] > found["ai/sex/query/others"]


@pytest.mark.slow
def test_a_language_model_is_audited_by_its_losses(example):
    rng = np.random.default_rng(0)
    signs = ["cough", "fever", "rash", "nausea", "fatigue", "dizziness", "headache"]
    signs += ["swelling", "chills", "insomnia"]
    places = ["Oslo", "Lima", "Cairo", "Delhi", "Perth", "Quito", "Accra", "Hanoi"]
    places += ["Turin", "Leeds", "Osaka", "Dakar"]
    notes = (
        f"Patient {rng.integers(10**4)} of {rng.choice(places)}, aged {rng.integers(20, 90)}, has "
        f"{' and '.join(rng.choice(signs, 2, replace=False))}.\n"
        for _ in range(200)
    )
    Path("notes.txt").write_text("".join(notes))
    result = example("auditing.md", "distilgpt2")[1]["result"]
    print({name: value for name, value in result.metrics.items() if name.endswith("/auc")})
    assert (result.verdict, result.strong, result.misread) == ("memorisation", True, None)
    assert min(result.metrics[f"mi/iid/{attack}/auc"] for attack in ("loss", "rmia")) > 0.65


def test_a_pytorch_model_is_audited_in_twenty(example, capsys):
    code, names = example("auditing.md", "import jaxdgp, torch")
    assert len(code.splitlines()) <= 20
    verdict, auc = capsys.readouterr().out.split()
    assert verdict == "memorisation"
    assert float(auc) > names["result"].metrics["mi/iid/loss/auc"] + 0.05
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("example")
def test_the_commands(capsys):
    rng, ids = np.random.default_rng(0), np.arange(600)
    labels, halves = rng.integers(2, size=600), rng.random((2, 600)) < 0.5
    trained = np.concatenate([[ids < 300], halves, ~halves])
    margins = rng.normal(1, 1.5, 600) + 1.5 * trained + rng.normal(0, 0.5, trained.shape)
    logits = margins * (2 * labels - 1)
    columns = [labels, trained[0], *special.expit([-logits[0], logits[0]])]
    columns += [rng.integers(20, 90, 600), rng.choice(["F", "M"], 600)]
    header = blocks("auditing.md", "text")[1].splitlines()[0].split(",")
    pd.DataFrame(dict(zip(header, columns, strict=True), id=ids)).to_csv("predictions.csv")
    np.savez("references.npz", logits=logits[1:], member=trained[1:], id=ids)

    commands = [
        shlex.split(each.replace("\\\n", " "))[1:]
        for page in PAGES
        for each in blocks(page, "bash")
    ]
    assert [main([*words, "--config.attacks.steps=0"]) for words in commands] == [0, 3, 0]
    assert "failed: mi/iid/best/auc/ci_low is" in capsys.readouterr().err
    verdict = json.loads(Path("audits/first/audit.json").read_text())["verdict"]
    assert (verdict["kind"], verdict["contrast"]) == ("memorisation", "matched")
    assert Path("audits/release/report.html").exists()
    found = metrics("audits/lira")
    assert found["mi/all/best/auc"] > found["mi/all/loss/auc"] + 0.1
    assert {"row", "flagged", "flagged_at_fpr"} < set(pd.read_csv("audits/lira/records.csv"))


def test_the_timed_files_hold_the_same_rows(tmp_path):
    csv, npz = large_file.write(tmp_path, 1000)
    table, archive = read_table_file(csv, (), None), read_archive(npz, (), None)
    assert table.arrays["logits"].shape == (1000, 10)
    for name in ("logits", "member", "domain", "id"):
        np.testing.assert_array_equal(table.arrays[name], archive.arrays[name])


def test_the_array_functions(example):
    auc, found = example("attacks.md", "@jax.jit")[1]["result"]
    assert auc > 0.85
    assert found > 0.1
