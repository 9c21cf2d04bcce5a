"""Folders that released versions wrote must open, whole. Add fixtures; never rewrite one.

Each archive in ``fixtures/`` is named after the release that wrote it, from made-up data.
Its ``commands.json`` has the command of each folder. ``format_1/`` is the first release's too: a
finished study with one run, and that run stopped in the middle of its first phase.
"""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.results.rows import read_results, read_summary
from jaxdgp.results.run import RunResults
from jaxdgp.training.run_group import RunGroup
from tests.runs.processes import history, results
from tests.support import assert_close_histories

FIXTURES = Path(__file__).with_name("fixtures")
RUN = "study/runs/matchdg-seed0"
MODELS = ("515f60c/forest", "515f60c/private", "515f60c/unstopped", "515f60c/choice/final")
MODELS += ("faef88e/scan", "faef88e/own_split", f"format_1/{RUN}")


@pytest.fixture
def stored(sandbox, monkeypatch):
    """Unpacks ``RELEASE/FOLDER``, and returns the folder."""

    def unpack(name):
        release, _, folder = name.partition("/")
        if (FIXTURES / release).is_dir():
            shutil.copytree(FIXTURES / release, ".", dirs_exist_ok=True)
        else:
            with tarfile.open(FIXTURES / f"{release}.tar.xz") as archive:
                archive.extractall(filter="data")
        return Path(folder)

    return unpack


def command(folder):
    return json.loads(Path("commands.json").read_text())[str(folder)]


def contents(folder):
    """All but locks, and the pages that are drawn from the rest."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".html")
    return {p: p.read_bytes() for p in paths if not {"tables", "figures"} & set(p.parts)}


def forbid_training(monkeypatch):
    monkeypatch.setattr(RunGroup, "dispatch", lambda *_: pytest.fail("It trained again."))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_as_it_did_and_is_audited_and_exported(stored, capsys, name):
    folder = stored(name)
    before, kept = contents(folder), np.load(folder / "predictions.npz")
    predicted = jaxdgp.load_model(folder).predict("scans" if "scan" in name else "sites.csv")
    if name.startswith("515f60c"):  # Its rows were known by their number.
        logits = predicted.logits[kept["id"] - 1]
    else:
        by_id = dict(zip(map(str, predicted.ids), predicted.logits, strict=True))
        logits = [by_id[str(each)] for each in kept["id"]]
    np.testing.assert_allclose(logits, kept["logits"], atol=1e-5)
    assert main(["audit", str(folder), "--workdir=audit"]) == 0
    assert results(Path("audit"))["mi/iid/loss/auc", ""] == results(folder)["mi/iid/loss/auc", ""]
    assert main(["export", str(folder), "--out=exported.onnx"]) == 0
    said = capsys.readouterr().err
    assert ("values that a single record has" in said) == ("scan" not in name)
    assert ("far tails" in said) == ("private" in name)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "name",
    [
        *(f"515f60c/{each}" for each in ("forest", "private", "unstopped", "fleet", "choice")),
        *("faef88e/scan", "faef88e/own_split"),
    ],
)
def test_a_finished_folders_command_changes_nothing_and_its_report_is_drawn(
    stored, monkeypatch, name
):
    folder = stored(name)
    before = contents(folder)
    forbid_training(monkeypatch)
    assert main(command(folder)) == 0
    assert "<h2>" in jaxdgp.report(folder).read_text()
    after = contents(folder)
    for path in before:
        if path.name != "comparisons.csv" or after[path] == before[path]:
            continue
        # Written again, it gains two columns at its end, and keeps every cell that it had.
        lines = after[path].splitlines(keepends=True)
        after[path] = b"".join(re.sub(rb"(,[^,\r\n]*){2}(?=\r?\n)", b"", line) for line in lines)
    assert [path for path in {*before, *after} if before.get(path) != after.get(path)] == []


def test_the_first_releases_study_is_redrawn_and_not_trained_again(stored, monkeypatch):
    folder = stored(f"format_1/{RUN}")
    forbid_training(monkeypatch)
    rows, summary = read_results(folder / "results.csv"), read_summary("study/summary.csv")
    for each in (folder, "study"):
        assert "MatchDG" in jaxdgp.report(each).read_text()
    assert jaxdgp.run_study(jaxdgp.get_study_config("study/config.json"), "study") == summary
    assert read_results(folder / "results.csv") == rows


@pytest.mark.parametrize(("release", "whole"), [("format_1", RUN), ("515f60c", "unstopped")])
def test_a_stopped_run_resumes(stored, monkeypatch, release, whole):
    folder, starts, start = stored(f"{release}/stopped"), [], RunGroup.__init__

    def watched(self, runs, *rest):
        starts.append(runs[0].position)
        start(self, runs, *rest)

    monkeypatch.setattr(RunGroup, "__init__", watched)
    words = ["train", "--config=stopped/config.json", "--workdir=stopped"]
    words = words if release == "format_1" else command(folder)
    assert main(words) == 0
    assert starts[0] > (0, 0)
    assert_close_histories(history(folder), history(Path(whole)))
    before = contents(folder)
    assert main(words) == 0
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "reason"),
    [("515f60c/private_stopped", "far tails"), ("faef88e/own_split_stopped", "misread")],
)
def test_training_that_would_go_on_wrongly_is_refused_and_nothing_is_lost(
    stored, capsys, name, reason
):
    folder = stored(name)
    before = contents(folder)
    assert main(command(folder)) == 2
    message = capsys.readouterr().err
    assert reason in message
    assert "another --workdir" in message
    assert contents(folder) == before


def test_a_fleet_grows_with_the_settings_and_the_encoding_that_it_has(stored):
    folder = stored("515f60c/fleet")
    before = contents(folder / "runs/coral-fleet/models")
    assert main([word.replace("fleet=4", "fleet=6") for word in command(folder)]) == 0
    after = contents(folder / "runs/coral-fleet/models")
    assert len(after) == 6
    assert before.items() <= after.items()
    config = json.loads((folder / "runs/coral-fleet/config.json").read_text())
    assert (config["train"]["sampling"], config["data"]["group"]) == ("balanced", "none")


def test_an_audits_references_are_reused(stored):
    folder, frame = stored("515f60c/audit_model"), pd.read_csv("sites.csv")
    assert "Verdict" in jaxdgp.report(folder).read_text()
    before, values = contents(folder / "references"), results(folder)
    X, y, member = frame[["size", "weight"]], frame["label"], frame.index % 2 == 0
    model = LogisticRegression().fit(X[member], y[member])
    audit = jaxdgp.audit_model(model, X, y, member, references=2, workdir=folder)
    assert contents(folder / "references") == before
    assert audit.metrics["mi/all/lira/auc"] == pytest.approx(values["mi/all/lira/auc", ""])


def test_each_releases_rmia_is_marked_as_unlike_the_others(stored):
    first, later = (
        RunResults(stored(name)) for name in ("faef88e/own_split", "515f60c/choice/final")
    )
    assert "/rmia/" in first.record["not_comparable"]
    assert "/rmia/" in later.record["not_comparable"] != first.record["not_comparable"]
