"""`jaxdgp export`, against `predict` on inputs that its own check never sees."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
from tests.datasets.support import examples, write_tree
from tests.models.checkpoints import write_dinov2
from tests.network_support import network_config, write_garden
from tests.support import ROOT, blocks, finish, start_python

onnxruntime = pytest.importorskip("onnxruntime")
QUICK = {
    "attacks.steps": 0,
    "attacks.reference_models": 0,
    "train.epochs": 3,
    "data.targets": "none",
}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path / name))
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")


def patients(seed, classes=2):
    """Values of one decimal, so that a new one often lies on a tree's split."""
    rng, rows = np.random.default_rng(seed), 300
    dose, ward = rng.normal(5, 1.5, rows).round(1), rng.choice(["East", "west wing", "3"], rows)
    risk = dose + 2 * (ward == "East") + rng.normal(0, 1, rows)
    frame = pd.DataFrame({"dose (mg)": dose, "ward": ward, "age": rng.integers(20, 90, rows)})
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame.assign(label=pd.qcut(risk, classes, False), domain=np.resize(["a", "b"], rows))


def exported(method="erm", out="model.onnx", **keys):
    keys = QUICK | {key.replace("__", "."): value for key, value in keys.items()}
    jaxdgp.train(jaxdgp.get_config(f"custom:{method}", keys), "run")
    assert main(["export", "run", f"--out={out}", "--trust-code"]) == 0
    return onnxruntime.InferenceSession(out), jaxdgp.load_model("run", trust_code=True)


def feed_of(session, frame):
    return {
        each.name: frame[[each.name]].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else frame[[each.name]].to_numpy(
            np.float64 if each.type == "tensor(double)" else np.float32
        )
        for each in session.get_inputs()
    }


@pytest.mark.parametrize(
    ("method", "classes"),
    [
        *[("erm", 2), ("forest", 3), ("boosting", 3), ("dp_lda", 3)],
        *(pytest.param(m, 2, marks=pytest.mark.slow) for m in ("forest", "boosting", "majority")),
    ],
)
def test_a_table_with_blanks_and_new_categories(method, classes):
    patients(0, classes).to_csv("data.csv", index=False)
    session, model = exported(method, data__path="data.csv")
    new = patients(1)
    new.loc[:5, "ward"] = ["north", "EAST ", "West  Wing", "3.0", "NA", "east wing"]
    new.loc[6:7, "dose (mg)"] = [1e6, -300]
    (found,) = session.run(["probabilities"], feed_of(session, new))
    np.testing.assert_allclose(found, model.predict(new), atol=1e-5)
    assert method == "majority" or np.ptp(found[:, 0]) > 0.2
    inputs = {each.name: (each.type, each.shape) for each in session.get_inputs()}
    number, text = ("tensor(float)", ["n", 1]), ("tensor(string)", ["n", 1])
    assert inputs == {"dose (mg)": number, "ward": text, "age": number}
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    assert names == list(map(str, range(classes)))


def test_an_array_of_features():
    x = np.random.default_rng(0).normal(50, 10, (2, 120, 4))
    x[:, ::7, 1] = np.nan
    np.savez("data.npz", x=x[0], label=x[0, :, 0] > 50, domain=np.resize(["a", "b"], 120))
    session, model = exported("logistic", data__path="data.npz")
    (found,) = session.run(None, {"features": x[1].astype(np.float32)})
    np.testing.assert_allclose(found, model.predict(x[1]), atol=1e-5)


@pytest.mark.slow
def test_a_count_table():
    config = network_config(write_garden(Path()), attacks__steps=0, attacks__neighbours=0)
    jaxdgp.train(config, "run")
    assert main(["export", "run", "--out=model.onnx"]) == 0
    session = onnxruntime.InferenceSession("model.onnx")
    new = pd.DataFrame({"Rain": ["no", "yes", "yes", ""], "Sprinkler": ["off", "on", "off", "on"]})
    new["Slip"] = "no"
    (found,) = session.run(None, feed_of(session, new))
    np.testing.assert_allclose(found, jaxdgp.load_model("run").predict(new), atol=1e-5)
    assert found[0, 0] > 0.6 < found[1, 2]


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("lenet", marks=pytest.mark.slow),
        "frozen",
        pytest.param("forest on frozen", marks=pytest.mark.slow),
        pytest.param("nnx", marks=pytest.mark.slow),
    ],
)
def test_images_of_any_size(kind):
    write_tree(Path("photos"), *examples(each=10, shape=(20, 20, 3)))
    keys = {"data__image_size": 28}
    if "frozen" in kind:
        weights = write_dinov2(Path("weights"))
        keys |= {"model__name": "vit", "model__pretrained": weights, "model__freeze": "backbone"}
    if kind == "nnx":
        keys["model__name"] = str(ROOT / "tests/models/nnx_model.py")
    session, model = exported("forest" if "forest" in kind else "erm", data__path="photos", **keys)
    for shape in ((20, 20, 3), (45, 31, 3)):
        images = examples(each=2, shape=shape, seed=1)[0]
        (found,) = session.run(None, {"image": images})
        np.testing.assert_allclose(found, model.predict(images), atol=1e-5)
        assert np.ptp(found[:, 0]) > 1e-3


@pytest.mark.slow
def test_bfloat16_is_exported_in_float32(capsys):
    patients(0).to_csv("data.csv", index=False)
    session, model = exported(data__path="data.csv", model__dtype="bfloat16")
    assert "differ by bfloat16's rounding" in capsys.readouterr().err
    (found,) = session.run(None, feed_of(session, patients(1)))
    np.testing.assert_allclose(found, model.predict(patients(1)), atol=0.02)


def test_a_file_that_disagrees_is_not_written_and_no_other_is_replaced(monkeypatch, capsys):
    patients(0).to_csv("data.csv", index=False)
    exported("logistic", data__path="data.csv")
    before = Path("model.onnx").read_bytes()
    Path("mine.onnx").write_text("mine")

    def refused(out, status, message):
        assert main(["export", "run", f"--out={out}"]) == status
        assert message in capsys.readouterr().err

    refused("mine.onnx", 2, "holds something else")
    refused("model.csv", 2, "must name a .onnx file")
    monkeypatch.setattr("jaxdgp.export.columns.limits", lambda numbers: np.array(2.0))
    refused("model.onnx", 1, "so nothing was written")
    assert Path("model.onnx").read_bytes() == before
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused("model.onnx", 2, 'pip install ".[onnx]"')


def test_the_manuals_example_needs_neither_jaxdgp_nor_jax():
    images, labels, domains = examples(each=10, shape=(16, 16, 3))
    names = write_tree(Path("photos"), images, labels, domains)
    _, model = exported(data__path="photos", model__name="linear")
    Path("photos", names[-1]).rename("new.png")
    block = "import sys; sys.modules.update(jax=None, jaxdgp=None, onnx=None)\n"
    script = block + blocks("export.md", "python")[0] + "np.save('found', probabilities)"
    finish(start_python("-c", script))
    np.testing.assert_allclose(np.load("found.npy"), model.predict(images[-1]), atol=1e-5)


@pytest.mark.parametrize("method", ["forest", "erm"])
def test_long_whole_numbers_keep_their_digits_and_infinity_is_a_large_number(method):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 28, 600)
    frame = pd.DataFrame({"visit": 20230101 + day, "level": rng.normal(size=600).round(2)})
    frame = frame.assign(
        unit=1, label=(day % 2 + rng.random(600) > 1.3) * 1, domain=list("ab") * 300
    )
    frame.to_csv("visits.csv", index=False)
    session, model = exported(method, data__path="visits.csv")
    (found,) = session.run(None, feed_of(session, frame))
    wanted = model.predict(frame).probabilities
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    np.testing.assert_array_equal(found.argmax(1), wanted.argmax(1))
    (found,) = session.run(None, feed_of(session, frame.assign(level=np.inf, unit=-np.inf)))
    wanted = model.predict(frame.assign(level=1e30, unit=-1e30)).probabilities
    np.testing.assert_allclose(found, wanted, atol=1e-4)
