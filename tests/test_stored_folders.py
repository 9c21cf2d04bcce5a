"""Folders that released versions wrote must open, whole. Add fixtures; never rewrite one.

Each ``fixtures/format_N`` holds a made-up table, a finished study of it with one run, and that
same run stopped in the middle of its first phase.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.results.rows import read_results, read_summary
from jaxdgp.storage import formats
from jaxdgp.training.run_group import RunGroup
from tests.runs.processes import history
from tests.support import assert_close_histories

FIXTURES = Path(__file__).with_name("fixtures")
RUN = Path("study/runs/matchdg-seed0")


@pytest.fixture(autouse=True, params=range(1, formats.FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / f"format_{request.param}", tmp_path / "stored"))


def test_a_stored_model_gives_its_stored_predictions():
    predicted, stored = (
        jaxdgp.load_model(RUN).predict("sites.csv"),
        np.load(RUN / "predictions.npz"),
    )
    by_id = dict(zip(map(str, predicted.ids), predicted.logits, strict=True))
    np.testing.assert_allclose([by_id[str(i)] for i in stored["id"]], stored["logits"], atol=1e-5)


def test_a_stored_study_is_redrawn_and_not_trained_again(monkeypatch):
    monkeypatch.setattr(RunGroup, "dispatch", lambda *_: pytest.fail("It trained again."))
    results, summary = read_results(RUN / "results.csv"), read_summary("study/summary.csv")
    for folder in (RUN, "study"):
        assert "MatchDG" in jaxdgp.report(folder).read_text()
    assert jaxdgp.run_study(jaxdgp.get_study_config("study/config.json"), "study") == summary
    assert read_results(RUN / "results.csv") == results


def test_a_stopped_run_resumes(monkeypatch):
    starts, start = [], RunGroup.__init__

    def watched(self, runs, *rest):
        starts.append(runs[0].position)
        start(self, runs, *rest)

    monkeypatch.setattr(RunGroup, "__init__", watched)
    jaxdgp.train(jaxdgp.get_config("stopped/config.json"), "stopped")
    assert starts[0] > (0, 0)
    assert_close_histories(history(Path("stopped")), history(RUN))
