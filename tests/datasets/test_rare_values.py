"""Nothing that rests on fewer than ten units enters an encoding, or leaves with a model."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from tests.datasets.support import custom
from tests.support import sites, train_table

pytestmark = pytest.mark.usefixtures("sandbox")
SECRET = "hiv (mr x, dob 1950-01-01)"


def trained_on(frame):
    return frame.assign(
        split=np.where(frame.index < 200, "train", np.resize(["val", "val", "test", "test"], 300))
    )


def encoding_of(frame, **keys):
    trained_on(frame).to_csv("rows.csv", index=False)
    return custom("rows.csv", **keys).encoding


def test_one_patients_text_and_two_patients_number_are_in_no_file_that_is_handed_over():
    frame = trained_on(sites()).assign(marker=np.nan)
    frame.loc[0, "ward"], frame.loc[[0, 1], "marker"] = SECRET, 4711.25
    train_table(frame=frame)
    assert main(["export", "run", "--out=model.onnx"]) == 0
    for name in ("run/model.json", "run/run.json", "run/report.html", "model.onnx"):
        data = Path(name).read_bytes()
        for secret in (
            b"mr x",
            b"4711.25",
            *(t(4711.25).tobytes() for t in (np.float32, np.float64)),
        ):
            assert secret not in data, name


@pytest.mark.parametrize(("patients", "is_kept"), [(9, False), (10, True)])
def test_patients_count_and_not_their_rows(patients, is_kept):
    frame = sites().assign(who=np.arange(300) // 2, domain=np.resize(list("aabbcc"), 300))
    chosen = frame["who"].isin(frame["who"][frame["domain"] != "c"].unique()[:patients])
    frame = frame.assign(ward=frame["ward"].mask(chosen, "rare"), flag=chosen * 1)
    encoding = encoding_of(frame, group="who")
    assert ("rare" in encoding["categories"]["ward"]) == is_kept
    assert (encoding["numbers"]["scale"][1] > 0) == is_kept


@pytest.mark.parametrize("seed", range(5))
def test_how_extreme_nine_patients_are_changes_nothing(seed):
    frame, rng = sites(seed=seed), np.random.default_rng(seed)
    rows = rng.choice(np.flatnonzero(frame["domain"][:200] != "c"), 9, replace=False)
    encodings = []
    for size in (1e3, 1e7):
        frame.loc[rows, "dose"] = (size * (1 + rng.random(9))).round()
        encodings.append(encoding_of(frame))
    assert encodings[0] == encodings[1]
    assert not any(str(each) in json.dumps(encodings[0]) for each in frame["dose"][rows])


def test_the_estimator_keeps_none_either():
    frame = sites()
    frame.loc[0, "ward"] = SECRET
    model = jaxdgp.Classifier("logistic").fit(frame[["dose", "ward"]], frame["label"])
    assert b"mr x" not in pickle.dumps(model)
