"""Runs on the features of a frozen backbone."""

import json

import jax
import numpy as np
import pytest

import jaxdgp
from jaxdgp.data.load import load_dataset
from jaxdgp.errors import InputError
from jaxdgp.models.frozen.extractor import Extractor
from jaxdgp.storage import files
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.runs.notes import setting_notes
from tests.models.checkpoints import write_dinov2
from tests.support import fit, make_setup, tiny_config


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "cache_folder", lambda: tmp_path / "cache")
    weights = write_dinov2(tmp_path / "weights")
    keys = {"model__name": "vit", "model__pretrained": weights, "model__freeze": "backbone"}
    keys |= {"model__neck": "6", "data__image_size": 14}
    return lambda method="erm", **more: tiny_config(method, **keys, **more)


def test_the_backbone_runs_once_for_all_runs_and_predict_takes_images(
    frozen, tmp_path, monkeypatch
):
    config = frozen()
    jaxdgp.train(config, tmp_path / "erm")
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "__call__", lambda *_: pytest.fail("The backbone ran again."))
        other = frozen("logistic", seed=1, data__seed=0, attacks__reference_models=2)
        assert "mi/iid/lira/auc" in jaxdgp.train(other, tmp_path / "logistic")
    images = load_dataset(config.data).inputs[:20]
    for name in ("erm", "logistic"):
        predicted = jaxdgp.load_model(tmp_path / name).predict(images)
        stored = np.load(tmp_path / name / "predictions.npz")["logits"][:20]
        np.testing.assert_allclose(predicted.logits, stored, atol=1e-4)
    assert json.loads((tmp_path / "erm" / "config.json").read_text())["model"]["neck"] == [6]
    write_dinov2(tmp_path / "weights", seed=1)
    with pytest.raises(InputError, match="are not those that the run"):
        jaxdgp.load_model(tmp_path / "erm")
    with pytest.raises(InputError, match=r"model\.pretrained was"):
        jaxdgp.train(config, tmp_path / "erm")


def test_with_augmentation_the_backbone_stays_as_it_is_and_the_cost_is_said(frozen):
    setup = make_setup(frozen(train__augment="crop", train__epochs=1))
    assert "on at least 144 images a run" in setting_notes(setup)[0]
    first, last = RunState(setup).state.variables(), fit(setup)[0].kept_variables
    jax.tree.map(np.testing.assert_array_equal, *(v["params"]["backbone"] for v in (first, last)))
    assert (first["params"]["head"]["bias"] != last["params"]["head"]["bias"]).all()
