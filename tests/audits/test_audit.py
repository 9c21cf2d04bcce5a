import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import jaxdgp
from jaxdgp.errors import InputError


def audit(**arrays):
    return jaxdgp.audit(**{"attacks": {"steps": 0}} | arrays)


def rows(arrays, chosen, without=()):
    return {name: array[chosen] for name, array in arrays.items() if name not in without}


def contrasts(result):
    return {metric.split("/")[1] for metric in result.metrics if metric.startswith("mi/")}


def test_the_verdict_follows_what_the_data_allows(population):
    arrays = population(0, leak=1.5, shift=1.5)
    far = arrays["domain"] == "far"

    full = audit(**arrays)
    assert (full.verdict, contrasts(full)) == ("memorisation", {"ood", "iid", "shift"})
    assert full.metrics["verdict/memorisation"] == 1

    assert contrasts(audit(**rows(arrays, ~far))) == {"iid"}

    confounded = audit(**rows(arrays, far | arrays["member"]))
    assert (confounded.verdict, contrasts(confounded)) == ("memorisation_or_shift", {"ood"})
    assert "cannot be told from shift" in confounded.summary
    assert "would settle it" in confounded.summary

    plain = audit(**rows(arrays, ~far, without=["domain"]))
    assert (plain.verdict, contrasts(plain)) == ("memorisation_or_shift", {"all"})
    assert "Shift cannot be ruled out" in plain.summary
    assert "privacy/epsilon_lower_bound" not in plain.metrics


def test_all_takes_rows_as_they_are_beside_the_label_baseline(population):
    arrays = rows(
        population(0, mixes=[[0.1, 0.2, 0.7], [0.7, 0.2, 0.1]] * 2, targets=0),
        slice(None),
        ["domain"],
    )
    result = audit(**arrays)
    own = special.log_softmax(arrays["logits"], 1)[np.arange(2000), arrays["labels"]]
    assert result.metrics["mi/all/loss/auc"] == pytest.approx(roc_auc_score(arrays["member"], own))
    assert result.metrics["mi/all/baseline/auc"] > result.metrics["mi/all/loss/auc"] > 0.65
    assert not result.alarm


def test_slices_find_the_group_that_leaks(population):
    arrays = population(1, 400, targets=0)
    sex = np.array(["f", "m"])[arrays["object"] % 2]
    arrays["logits"][np.arange(len(sex)), arrays["labels"]] += 2 * (arrays["member"] & (sex == "f"))
    result = audit(**arrays, attributes={"sex": sex, "age": arrays["object"] % 60})
    found = {m.slice: m for m in result.measures if m.metric == "mi/iid/loss/auc"}
    assert found["sex=f"].ci_low > 0.75
    assert found["sex=m"].ci_low < 0.5 < found["sex=m"].ci_high
    assert {"class=0", "domain=near", "correct=yes", "correct=no"} < set(found)
    assert f"age=over {np.quantile(arrays['object'] % 60, 0.75):g}" in found


def test_every_form_of_a_binary_model_gives_one_result():
    import torch

    rng = np.random.default_rng(0)
    labels, member = rng.integers(2, size=600), rng.random(600) < 0.5
    z = rng.normal(size=600) + (2 * labels - 1) * (1 + member)
    p, names = special.expit(z), np.array(["well", "ill"])
    expected = audit(logits=np.stack([0 * z, z], 1), labels=labels, member=member).metrics
    forms = [
        {"logits": z},
        {"logits": torch.tensor(z[:, None], requires_grad=True), "labels": torch.tensor(labels)},
        {"probs": p, "labels": labels.astype(bool), "member": np.where(member, "Yes", "no")},
        {"probs": np.stack([1 - p, p], 1).tolist(), "labels": labels.astype(float)},
        {"probs": p, "labels": pd.Series(names[labels]), "classes": names},
        {"probs": p, "labels": 2 * labels - 1, "classes": [-1, 1]},
        {"probs": p, "labels": labels + 1, "classes": ["1", "2"]},
        {"probs": np.stack([1 - p, p], 1), "labels": np.eye(2)[labels]},
    ]
    for form in forms:
        assert audit(**{"labels": labels, "member": member} | form).metrics == pytest.approx(
            expected
        )


@pytest.mark.parametrize("findings", [4, 30])
def test_multi_label_models(findings):
    rng = np.random.default_rng(0)
    labels, member = rng.random((2000, findings)) < 0.2, rng.random(2000) < 0.5
    noise, sign = rng.normal(size=labels.shape), 2 * labels - 1
    given = {"labels": labels, "member": member, "domain": ["a"] * 2000}
    assert audit(probs=special.expit(noise + sign), **given).verdict == "no_evidence"
    leaking = audit(logits=noise + sign * (1 + member[:, None]), **given)
    assert leaking.verdict == "memorisation"
    assert any("rare set of labels" in note for note in leaking.notes) == (findings == 30)


@pytest.mark.parametrize("count", [2, 3, 8, 30])
def test_few_rows_give_a_warning_and_wide_intervals(count, tmp_path):
    rng = np.random.default_rng(0)
    given = {"logits": rng.normal(size=count), "labels": [1] * count, "domain": ["a"] * count}
    result = audit(**given, member=np.arange(count) % 2, workdir=tmp_path if count == 2 else None)
    assert result.verdict == ("too_few_rows" if count < 8 else "no_evidence")
    assert any(note.startswith("Too few rows") for note in result.notes)
    auc = next(each for each in result.measures if each.metric == "mi/iid/loss/auc")
    assert auc.ci_high - auc.ci_low > 0.3


def test_target_views_of_training_objects_are_compared_and_said_to_be(population):
    arrays = population(0, shift=2)
    arrays = rows(arrays, arrays["member"] | (arrays["domain"] == "far"))
    result = audit(**arrays | {"object": arrays["object"] % 200})
    assert contrasts(result) == {"ood"}
    assert any("training objects" in note for note in result.notes)


def test_rows_that_enter_no_contrast_are_counted_aloud(population):
    arrays = population(0, targets=0)
    split = np.where(
        arrays["object"] < 220, "Train", np.where(arrays["object"] < 230, "val", "test")
    )
    notes = " ".join(audit(**arrays, split=split).notes)
    assert "leaves out 50 rows of 'val'" in notes
    assert "100 non-members do not count as unseen" in notes


def test_records_come_most_exposed_first_and_the_report_names_none(planted, tmp_path):
    arrays, leaking = planted(0, objects=200, models=8)
    ids = np.array([f"=patient{row}" for row in range(len(leaking))])
    result = audit(**arrays, id=ids, workdir=tmp_path)
    with (tmp_path / "records.csv").open() as file:
        records = list(csv.DictReader(file))
    scores = [float(record["lira"]) for record in records]
    assert scores == pytest.approx(sorted(result.records["lira"], reverse=True))
    assert {record["id"] for record in records[:10]} == {f"'{name}" for name in ids[leaking]}
    assert "patient1" not in result.report.read_text() + (tmp_path / "audit.json").read_text()
    assert json.loads((tmp_path / "audit.json").read_text())["data"]["reference_models"] == 8


GOOD = {"logits": np.ones((4, 3)), "labels": [0, 1, 0, 1], "member": [1, 1, 0, 0]}
THIRDS = np.full((4, 3), 1 / 3)


def spoilt(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": spoilt(THIRDS, (2, 1), np.nan)}, "nan at row 2, column 1 of 'logits'"),
        ({"logits": spoilt(THIRDS, (3, 0), -np.inf)}, "-inf at row 3, column 0"),
        ({"logits": None}, "either as logits= or as probs="),
        ({"logits": [[1, 2], [3]]}, "Cannot read 'logits'"),
        ({"logits": np.ones((4, 3, 2))}, r"shape \[rows, classes\]"),
        ({"logits": np.full((4, 3), "a")}, "holds text"),
        ({"logits": None, "probs": spoilt(THIRDS, (1, 2), 1.5)}, "1.5 at row 1, column 2"),
        ({"logits": None, "probs": spoilt(THIRDS, (1, 2), 0.5)}, "row 1 .* add up to 1.167"),
        ({"labels": [0, 1, 3, 1]}, "3 at row 2 of 'labels'.* from 0 to 2"),
        ({"labels": [0, 1, -1, 1]}, "-1 at row 2"),
        ({"labels": [0, 0.5, 0, 1]}, "0.5 at row 1"),
        ({"labels": ["a", "b", "a", "b"]}, "--classes"),
        ({"labels": ["a", "b", "a", "d"], "classes": list("abc")}, "'d' at row 3"),
        ({"labels": [0, 1, 2, 1], "classes": [1, 2, 3]}, "0 at row 0"),
        ({"labels": [0, 1, 0]}, "one entry for each row"),
        ({"classes": ["a", "b"]}, "3 different class names"),
        ({"member": [1, 1, 1, 1]}, "no non-members"),
        ({"member": [0, 0, 0, 0]}, "no members"),
        ({"member": [1, 2, 0, 0]}, "2 at row 1 of 'member'"),
        ({"split": ["train", "train", "val", "val"]}, "no non-members among the train and test"),
        ({"id": [7, 8, 9, 7]}, "id 7 is on both sides.* row 0 .* row 3"),
        ({"domain": ["a", None, "a", "a"]}, "a blank at row 1 of 'domain'"),
        ({"domain": list("aaaa"), "labels": [0, 0, 1, 1]}, "No non-member can be compared"),
        ({"reference_logits": np.ones((2, 4, 3))}, "no 'member'"),
        (
            {"reference_logits": np.ones((2, 4, 2)), "reference_member": np.ones((2, 4))},
            "2 classes",
        ),
        ({"attacks": {"sise": 5}}, "attacks.size"),
        ({"attacks": {"reference_models": 2}}, "is for a run"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_names_its_place(change, message):
    with pytest.raises(InputError, match=message):
        audit(**GOOD | change)


def test_an_audit_overwrites_nothing_but_an_audit(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="which no audit wrote"):
        audit(**GOOD, workdir=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
