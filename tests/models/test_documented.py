"""Runs what docs/models.md shows."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.config.run import resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.models.nn import pretrained
from jaxdgp.storage import files
from tests.models.checkpoints import fake_hub
from tests.support import blocks

SHORT = ("--config.data.per_domain=50", "--config.train.steps=2", "--config.train.batch_size=10")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "cache_folder", lambda: tmp_path / "cache")
    fake_hub(monkeypatch, tmp_path)


def train(workdir, *extra):
    (block,) = (each for each in blocks("models.md", "bash") if workdir in each)
    _, *words = shlex.split(block.replace("\\\n", " "))
    assert main([*words, "--config.attacks.steps=0", *extra]) == 0
    return load_dataset(resolve(jaxdgp.get_config(f"{workdir}/config.json")).data)


def predict(workdir, dataset):
    """A loaded model's logits for the validation rows, once they prove to be the run's own."""
    stored, rows = read_predictions(f"{workdir}/predictions.npz"), dataset.source_rows("val")
    logits = jaxdgp.load_model(workdir, trust_code=True).predict(dataset.inputs[rows]).logits
    position = {name: index for index, name in enumerate(stored.ids.tolist())}
    at = [position[name] for name in dataset.ids[rows].tolist()]
    np.testing.assert_allclose(logits, stored.logits[at], rtol=1e-4, atol=1e-4)
    return logits, dataset.labels[rows]


def test_the_nnx_model_learns_and_predicts():
    (code,) = blocks("models.md", "python")
    assert len(code.splitlines()) < 40
    Path("residual.py").write_text(code)
    dataset = train("runs/residual")
    Path("residual.py").unlink()
    logits, labels = predict("runs/residual", dataset)
    assert np.mean(logits.argmax(1) == labels) > 0.8
    variables = jaxdgp.load_model("runs/residual", trust_code=True).variables
    assert np.abs(variables["batch_stats"]["backbone"]["norm"]["mean"]).max() > 0.1


def test_the_frozen_example_trains_a_neck_and_a_head():
    dataset = train("runs/frozen", *SHORT)
    predict("runs/frozen", dataset)
    params = jaxdgp.load_model("runs/frozen").variables["params"]
    assert {name: layer["kernel"].shape for name, layer in params.items()} == {
        "neck1": (8, 256),
        "head": (256, 10),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workdir", "extra"),
    [
        ("runs/frozen", ("--config.model.freeze=none",)),
        # Until batch norm's statistics fit the data, random weights give all rows one answer.
        ("runs/pretrained", ("--config.train.steps=20", "--config.train.keep=last")),
    ],
)
def test_a_pretrained_run_predicts_without_the_hub(monkeypatch, workdir, extra):
    dataset = train(workdir, *SHORT, *extra)
    shutil.rmtree("hub")
    monkeypatch.delattr(pretrained, "_download")
    logits, _ = predict(workdir, dataset)
    assert np.ptp(logits, axis=0).max() > 1e-3
