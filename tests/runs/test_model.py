"""`load_model` and `jaxdgp predict`, on runs of users' own data."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.special
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.errors import InputError
from jaxdgp.evaluation.predictions import read_predictions
from tests.datasets.support import HEART, examples, write_dicom, write_table, write_tree

HOSPITALS = ("Cleveland", "Hungary", "Switzerland", "VA Long Beach")


def train(folder, method="erm", **data):
    overrides = {f"data.{key}": value for key, value in data.items()} | {"attacks.steps": 0}
    return jaxdgp.train(jaxdgp.get_config(f"custom:{method}", overrides), folder)


def own_logits(run):
    saved = read_predictions(run / "predictions.npz")
    return dict(zip(saved.ids.astype(str), saved.logits, strict=True))


@pytest.fixture(scope="module", autouse=True)
def _private_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_dir", lambda name: str(cache / name))
        yield


@pytest.fixture(scope="module")
def heart_file(data_dir):
    return data_dir / "heart" / "heart_disease_uci.csv"


@pytest.fixture(scope="module")
def heart_runs(heart_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heart")
    for name in HOSPITALS:
        train(folder / name, path=heart_file, targets=(name,), **HEART)
    return folder


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Colour images that must be shrunk; a class that one source lacks; unequal domains."""
    folder = tmp_path_factory.mktemp("pets")
    images, labels, domains = examples(each=20, shape=(40, 30, 3))
    kept = (domains != "b") | (np.arange(120) < 44)
    names = write_tree(folder / "tree", images[kept], labels[kept], domains[kept])
    results = train(folder / "run", path=folder / "tree", targets=("c",), image_size=16)
    assert results["accuracy/ood"] > 0.9
    return folder, names, images[kept]


def test_erm_on_heart_is_within_five_points_of_logistic_regression(heart_file, heart_runs):
    frame, ours, theirs = pd.read_csv(heart_file), [], []
    numbers = ["age", "trestbps", "chol", "thalch", "oldpeak", "ca"]
    words = ["sex", "cp", "fbs", "restecg", "exang", "slope", "thal"]
    frame[words], ill = frame[words].fillna("").astype(str), frame["num"] > 0
    for name in HOSPITALS:
        saved, target = (
            read_predictions(heart_runs / name / "predictions.npz"),
            frame["dataset"] == name,
        )
        assert (saved.member == ((saved.splits == "train") & ~target)).all()
        encode = make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
            (OneHotEncoder(handle_unknown="ignore"), words),
        )
        model = make_pipeline(encode, LogisticRegression()).fit(
            frame[saved.member], ill[saved.member]
        )
        theirs.append(model.score(frame[target], ill[target]))
        ours.append(np.mean((saved.logits.argmax(1) == ill)[target]))
    assert np.mean(ours) > np.mean(theirs) - 0.05


def test_the_command_reproduces_the_runs_predictions(heart_file, heart_runs, tmp_path):
    run, out = heart_runs / "Hungary", tmp_path / "new" / "out.csv"
    for _ in range(2):
        assert main(["predict", str(run), str(heart_file), f"--out={out}"]) == 0
    table, saved = pd.read_csv(out), read_predictions(run / "predictions.npz")
    assert list(table) == ["id", "prediction", "prob_negative", "prob_positive"]
    assert table["id"].tolist() == saved.ids.astype(int).tolist()
    np.testing.assert_allclose(table.iloc[:, 2:], scipy.special.softmax(saved.logits, 1), atol=1e-6)
    assert ((table["prediction"] == "positive") == saved.logits.argmax(1)).all()


def test_rows_in_any_shape(heart_file, heart_runs, tmp_path):
    model, expected = jaxdgp.load_model(heart_runs / "Hungary"), own_logits(heart_runs / "Hungary")
    frame = pd.read_csv(heart_file).sample(40, random_state=0).drop(columns=["num", "dataset"])
    wanted = np.array([expected[str(number)] for number in frame["id"]])
    frame.iloc[:, ::-1].to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    records = [{k: v for k, v in row.items() if pd.notna(v)} for row in frame.to_dict("records")]
    for x in (frame, frame.convert_dtypes(), frame.to_dict("list"), records, tmp_path / "a.csv"):
        result = model.predict(x)
        np.testing.assert_allclose(result.logits, wanted, atol=1e-5)
        assert result.ids.tolist() == frame["id"].astype(str).tolist()
    np.testing.assert_allclose(model.predict(frame.to_numpy()[:, 1:]).logits, wanted, atol=1e-5)
    np.testing.assert_allclose(model.predict(frame.iloc[0].to_dict()).logits, wanted[:1], atol=1e-5)
    np.testing.assert_allclose(np.asarray(result).sum(1), 1)


def test_bad_rows_are_named(heart_file, heart_runs, tmp_path, caplog):
    model, frame = jaxdgp.load_model(heart_runs / "Hungary"), pd.read_csv(heart_file).head(2)
    model.predict(frame.assign(cp="sharp"))
    assert "In 'cp', values that the model does not know count as blank: sharp" in caplog.text
    for x, message in (
        (frame.drop(columns=["age", "sex"]), "lacks columns.*age, sex"),
        (frame.assign(age="old"), "'old' on row 1, column 'age'"),
        (frame.head(0), "1 or more"),
        (np.zeros((2, 5)), r"takes \[n, 13\]"),
        (tmp_path, "takes a table"),
        ([], "nothing to predict"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(x)


def test_images_in_any_form(pets, tmp_path):
    folder, names, images = pets
    model, expected = jaxdgp.load_model(folder / "run"), own_logits(folder / "run")
    wanted, files = (
        np.array([expected[name] for name in names]),
        [folder / "tree" / n for n in names],
    )
    result = model.predict(folder / "tree")
    assert sorted(result.ids) == sorted(names)
    np.testing.assert_allclose(result.logits, [expected[name] for name in result.ids], atol=1e-5)
    np.savez(tmp_path / "a.npz", x=images)
    np.save(tmp_path / "a.npy", images)
    manifest = write_table(tmp_path / "a.csv", picture=files)
    for x in (files, images, images / 255, tmp_path / "a.npz", tmp_path / "a.npy", manifest):
        np.testing.assert_allclose(model.predict(x).logits, wanted, atol=1e-5)
    dicom = write_dicom(tmp_path / "a.dcm", images[0], 8, "RGB")
    for x in (files[0], images[0], Image.fromarray(images[0]), dicom):
        np.testing.assert_allclose(model.predict(x).logits, wanted[:1], atol=1e-5)
    assert model.predict(images[[0, -1], ..., 0]).classes.tolist() == ["cat", "dog"]
    for x, message in (
        ([files[0], tmp_path / "gone.png"], "gone.png: there is no such file"),
        (write_table(tmp_path / "b.csv", age=[3, 4]), "takes images"),
        (np.zeros((5, 16 * 16 * 3)), "flattened"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(x)


def test_a_manifest_of_twelve_rows_trains(tmp_path):
    images, labels, domains = examples(each=2, shape=(16, 16, 3))
    names = write_tree(tmp_path, images, labels, domains)
    path = write_table(tmp_path / "list.csv", path=names, label=labels, domain=domains)
    assert train(tmp_path / "run", path=path, targets=("c",))["accuracy/train"] >= 0.5
    assert sorted(own_logits(tmp_path / "run")) == sorted(names)
    with pytest.raises(InputError, match="object"):
        train(tmp_path / "other", "perfect_match", path=path, targets=("c",))


def test_folders_without_a_model_are_refused(pets, tmp_path):
    def refused(folder, message):
        with pytest.raises(InputError, match=message):
            jaxdgp.load_model(folder)

    refused(tmp_path, "holds no run")
    copy = shutil.copytree(pets[0] / "run", tmp_path / "runs" / "erm")
    (tmp_path / "study.json").write_text("{}")
    refused(tmp_path, "holds a study.*runs/erm")
    config = json.loads((copy / "config.json").read_text())
    config["model"]["name"] = "json.tool"
    (copy / "config.json").write_text(json.dumps(config))
    refused(copy, "--trust-code")
    (copy / "model.json").write_text("{}")
    refused(copy, "is damaged")
    shutil.rmtree(copy / "checkpoints")
    refused(copy, "no trained model")


def test_out_never_replaces_other_data(pets, tmp_path, capsys):
    manifest = write_table(tmp_path / "list.csv", path=[pets[0] / "tree" / pets[1][0]])
    before = manifest.read_bytes()
    assert main(["predict", str(pets[0] / "run"), str(manifest), f"--out={manifest}"]) == 2
    assert "holds something else" in capsys.readouterr().err
    assert manifest.read_bytes() == before
