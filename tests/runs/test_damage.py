"""What is stored is checked, never believed when damaged, and never deleted."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from etils.epath import backend

import jaxdgp
from jaxdgp.errors import InputError, RunFailed
from jaxdgp.training.run_group import RunGroup
from tests.support import finish, start_python, tiny_command, tiny_config

IMAGES = np.zeros((2, 8, 8, 1), np.uint8)
KEYS = {"attacks__reference_models": 2}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    jaxdgp.train(tiny_config(**KEYS), folder)
    return folder


@pytest.fixture
def finished(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def cut_model(folder):
    parts = (path for path in (folder / "checkpoints" / "model").rglob("*") if path.is_file())
    for path in [path for path in parts if path.parent.name == "d"]:
        path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.ESTALE])
@pytest.mark.parametrize("call", ["open", "listdir"])
def test_a_passing_fault_stops_the_run_and_costs_nothing(finished, monkeypatch, call, code):
    before, real = contents(finished / "checkpoints"), getattr(type(backend.os_backend), call)

    def failing(self, path, *rest):
        if "checkpoints" in os.fspath(path):
            raise OSError(code, os.strerror(code))
        return real(self, path, *rest)

    monkeypatch.setattr(RunGroup, "dispatch", lambda *_: pytest.fail("It trained again."))
    other = tiny_config(attacks__size=30, **KEYS)
    with monkeypatch.context() as patch:
        patch.setattr(type(backend.os_backend), call, failing)
        with pytest.raises(RunFailed, match=f"for now: {os.strerror(code)}. Nothing was deleted"):
            jaxdgp.train(other, finished)
    assert contents(finished / "checkpoints") == before
    assert not (finished / "damaged").exists()
    assert "accuracy/ood" in jaxdgp.train(other, finished)


@pytest.mark.parametrize("harm", ["cut", "no marker", "gone"])
def test_a_damaged_model_is_set_aside_and_trained_again(original, finished, harm, caplog):
    if harm == "cut":
        cut_model(finished)
    elif harm == "gone":
        shutil.rmtree(finished / "checkpoints")
    else:
        (finished / "checkpoints" / "model.json").unlink()
    left = contents(finished / "checkpoints")
    with pytest.raises(InputError, match="command again"):
        jaxdgp.load_model(finished, trust_code=True)
    jaxdgp.train(tiny_config(**KEYS), finished)
    assert "trained again" in caplog.text
    assert contents(finished / "damaged" / "1") == left
    mended, wanted = (jaxdgp.load_model(each, trust_code=True) for each in (finished, original))
    np.testing.assert_array_equal(mended.predict(IMAGES).logits, wanted.predict(IMAGES).logits)


@pytest.mark.parametrize("has_digests", [True, False])
@pytest.mark.parametrize("name", ["results.csv", "predictions.npz", "model.json", "metrics.jsonl"])
def test_a_cut_file_is_made_again_without_training(
    original, finished, name, has_digests, caplog, monkeypatch
):
    if not has_digests:
        record = json.loads((finished / "run.json").read_text())
        del record["files"]
        (finished / "run.json").write_text(json.dumps(record | {"format": 1}))
    whole = (original / name).read_bytes()
    cut = b"".join(whole.splitlines(True)[:8]) if name == "results.csv" else whole[:-40]
    (finished / name).write_bytes(cut)
    monkeypatch.setattr(RunGroup, "dispatch", lambda *_: pytest.fail("It trained again."))
    jaxdgp.train(tiny_config(**KEYS), finished)
    assert f"made again: {name}." in caplog.text
    assert (finished / name).read_bytes() == whole
    assert (finished / "damaged" / "1" / name).read_bytes() == cut


def test_a_damaged_reference_is_trained_again(original, finished, caplog):
    path = Path("references", "1.npz")
    (finished / path).write_bytes(b"PK")
    jaxdgp.train(tiny_config(attacks__size=30, **KEYS), finished)
    assert "1.npz is damaged" in caplog.text
    np.testing.assert_array_equal(*(np.load(f / path)["logits"] for f in (original, finished)))


def test_a_cut_checkpoint_gets_one_message_and_no_traceback(finished):
    cut_model(finished)
    np.savez(finished / "new.npz", images=IMAGES)
    words = ("predict", finished, finished / "new.npz", "--trust-code", f"--out={finished}/o.csv")
    _, said = finish(start_python("-m", "jaxdgp", *words), status=2)
    assert said.startswith("error: The checkpoint")
    assert said.count("\n") == 1


def test_a_full_disk_gets_one_message_and_no_traceback(tmp_path):
    # The limit on a file's size reaches the library's own threads too, as a full disk does.
    code = (
        "import resource, signal, sys; from jaxdgp.cli.main import main; "
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "import jax; jax.config.update('jax_persistent_cache_min_compile_time_secs', 1e9); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); sys.exit(main(sys.argv[1:]))"
    )
    words = tiny_command(tmp_path, model__name="mlp", train__epochs=1)
    _, said = finish(start_python("-c", code, *words), status=1)
    assert "Traceback" not in said
    assert said.splitlines()[-1].startswith("error: Cannot save the checkpoint")
