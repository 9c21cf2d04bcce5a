import os
import stat
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.storage import files
from tests.support import study_table, train_table

pytestmark = pytest.mark.usefixtures("sandbox")
PERSONAL = ("run/checkpoints/**/*", "run/model.json", "run/predictions.npz", "run/references/*")
PERSONAL += (
    "study/runs/*/models/*.npz",
    "study/runs/*/*.personal.csv",
    "audit/records.csv",
    "out.csv",
)


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(("share", "wanted"), [("", 0o600), ("group", 0o660)])
def test_files_about_persons_are_their_owners_or_the_teams(monkeypatch, share, wanted):
    monkeypatch.setenv("JAXDGP_SHARE", share)
    train_table("logistic", attacks__reference_models=2)
    study_table(own={"methods": "logistic", "fleet": 4})
    assert main(["predict", "run", "sites.csv", "--out=out.csv"]) == 0
    rows = np.arange(200)
    logits = np.eye(2)[rows % 2] * np.random.default_rng(0).normal(3, 1, (200, 1))
    jaxdgp.audit(
        logits=logits, labels=rows % 2, member=rows < 100, attacks={"steps": 0}, workdir="audit"
    )
    for pattern in PERSONAL:
        assert {mode(path) for path in Path().glob(pattern) if path.is_file()} == {wanted}, pattern
    assert mode("run/report.html") == 0o644


def test_an_open_cache_is_closed():
    Path("cache/jaxdgp").mkdir(0o755, parents=True)
    assert mode(files.cache_folder()) == 0o700


def test_an_unknown_way_to_share_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("JAXDGP_SHARE", "team")
    with pytest.raises(jaxdgp.InputError, match="JAXDGP_SHARE"):
        train_table()
    assert not Path("run").exists()
