import errno
import logging

import numpy as np
import pytest

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.storage import files
from jaxdgp.training.checkpoints import Checkpoints
from jaxdgp.training.snapshot import Snapshot


def snapshot(step):
    weights = np.random.default_rng(step).normal(size=(90, 50)).astype(np.float32)
    arrays = {"model/params/w": weights, "state/optimiser/0/count": np.int32(step)}
    return Snapshot({"phase": 0, "step": step, "history": [{"loss": 0.1 + step}]}, arrays)


@pytest.fixture
def tmp_path(tmp_path):
    return tmp_path / "checkpoints"


@pytest.fixture
def saved(tmp_path):
    checkpoints = Checkpoints(files.as_path(tmp_path))
    for step in (9, 10, 11):
        checkpoints.save(snapshot(step), final=False)
    checkpoints.wait()
    return checkpoints


def test_the_newest_is_restored_and_old_ones_are_pruned(saved, tmp_path):
    np.testing.assert_equal(tuple(saved.latest()), tuple(snapshot(11)))
    assert saved.names() == ["step-00-000000011", "step-00-000000010"]
    assert len(list(tmp_path.iterdir())) == 4
    saved.save(snapshot(12), final=True)
    saved.wait()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model.json"]


@pytest.mark.parametrize("damage", ["cut", "flipped", "record"])
def test_a_damaged_checkpoint_falls_back_with_a_warning(saved, tmp_path, damage, caplog):
    parts = (path for path in (tmp_path / "step-00-000000011").rglob("*") if path.is_file())
    path = max(parts, key=lambda path: path.stat().st_size)
    data = bytearray(path.read_bytes())
    if damage == "record":
        path = tmp_path / "step-00-000000011.json"
        data = path.read_bytes().replace(b"11.1", b"11.2")
    elif damage == "flipped":
        data[len(data) // 2] ^= 1
    path.write_bytes(data[:100] if damage == "cut" else data)
    with pytest.raises(InputError, match="damaged"):
        saved.read("step-00-000000011")
    with caplog.at_level(logging.WARNING):
        assert saved.latest().values["step"] == 10
    assert "Using the one before" in caplog.text
    saved.save(snapshot(11), final=False)
    saved.wait()
    assert saved.latest().values["step"] == 11
    kept = tmp_path.parent / "damaged" / "1" / path.relative_to(tmp_path)
    assert kept.read_bytes() == (data[:100] if damage == "cut" else data)


def test_a_half_written_checkpoint_does_not_count(saved, tmp_path):
    (tmp_path / "step-00-000000012").mkdir()
    assert saved.latest().values["step"] == 11
    saved.save(snapshot(12), final=False)
    saved.wait()
    assert saved.latest().values["step"] == 12


def test_a_full_disk_harms_no_earlier_checkpoint(saved, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    saved.save(snapshot(12), final=False)
    with pytest.raises(RunFailed, match=r"disk is full.*same command"):
        saved.wait()
    assert len(list(tmp_path.iterdir())) == 4
    np.testing.assert_equal(tuple(saved.latest()), tuple(snapshot(11)))
