"""Predictions as other tools save them are read rightly, or are said to have been misread."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import jaxdgp
from jaxdgp.attacks.core.rows import margins
from jaxdgp.errors import InputError
from jaxdgp.workflows.audits.archives import read_archive
from jaxdgp.workflows.audits.audit import input_of
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.misreading import find_misreading
from jaxdgp.workflows.audits.reference_input import check_references
from jaxdgp.workflows.audits.table_file import read_table_file

ROWS = 1200
MEMBER = np.arange(ROWS) % 2 == 0


def model(classes, lead=3.0, seed=0, mix=None):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, ROWS, p=mix)
    noise = rng.normal(size=(ROWS, classes))
    return noise + np.eye(classes)[labels] * (lead * (1 + 0.4 * MEMBER))[:, None], labels


def true_class(logits, labels):
    return special.softmax(logits, axis=1)[np.arange(ROWS), labels]


def findings(seed=0, lead=1.5):
    rng = np.random.default_rng(seed)
    labels = (rng.random((ROWS, 4)) < 0.3).astype(int)
    return rng.normal(size=labels.shape) + (2 * labels - 1) * lead * (1 + MEMBER[:, None]), labels


def checked(classes=None, **arrays):
    given = input_of({"member": MEMBER} | arrays, classes, None, None)
    return check_predictions(given), given.notes


@pytest.fixture
def table(tmp_path):
    def read(columns, classes=None, covariates=()):
        pd.DataFrame({"member": MEMBER} | columns).to_csv(tmp_path / "p.csv", index=False)
        given = read_table_file(tmp_path / "p.csv", (), classes, covariates)
        return check_predictions(given), given.notes

    return read


def assert_read_as(found, logits, labels):
    np.testing.assert_allclose(margins(found.logits, found.labels), margins(logits, labels), 1e-6)
    assert find_misreading(found) is None


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("listed", [None, sorted, lambda names: sorted(names, key=int)])
def test_numbered_columns_in_text_order(table, first, listed):
    logits, labels = model(12)
    names = sorted(str(first + index) for index in range(12))
    columns = {f"logit_{name}": logits[:, int(name) - first] for name in names}
    found, _ = table(columns | {"label": labels + first}, listed and tuple(listed(names)))
    assert_read_as(found, logits, labels)


@pytest.mark.parametrize("as_names", [True, False])
def test_numbers_beside_numerals_are_read_as_the_model_bears_out(tmp_path, as_names):
    logits, labels = model(12)
    names = np.array(sorted(map(str, range(12))))
    stored = names.astype(int)[labels] if as_names else labels
    np.savez(tmp_path / "p.npz", logits=logits, labels=stored, member=MEMBER, classes=names)
    given = read_archive(tmp_path / "p.npz", (), None)
    assert_read_as(check_predictions(given), logits, labels)
    assert (
        any("as positions" in note and "read as names" in note for note in given.notes) == as_names
    )


@pytest.mark.parametrize("classes", [2, 10])
def test_the_true_class_probability_is_recognised_and_can_be_declared(table, classes):
    logits, labels = model(classes, lead=2)
    score = true_class(logits, labels)
    if classes == 2:
        assert "true_class_prob" in find_misreading(table({"label": labels, "prob": score})[0])
    else:
        with pytest.raises(InputError, match=r"10 classes.*true_class_prob"):
            table({"label": labels, "prob": score})
    found, _ = table({"label": labels, "True_Class_Prob": score})
    assert_read_as(found, logits, labels)
    theirs = {"true_class_probs": score[None], "member": MEMBER[None]}
    references = check_references(theirs, found, "r.npz", by_id=False)
    np.testing.assert_allclose(references.logits[0], found.logits)


@pytest.mark.parametrize("error", [1e-5, 4e-3])
def test_probabilities_a_rounding_error_outside_the_range(error):
    logits, labels = model(3, lead=8)
    probs = special.softmax(logits, axis=1) * (1 + 2 * error) - error
    assert probs.min() < 0 < 1 < probs.max()
    found, clipped = (checked(probs=each, labels=labels)[0] for each in (probs, probs.clip(0, 1)))
    np.testing.assert_array_equal(found.logits, clipped.logits)
    assert any("look like probabilities" in n for n in checked(logits=probs, labels=labels)[1])


def test_unknown_labels_are_left_out_of_the_loss(table):
    logits, labels = findings()
    unknown = np.random.default_rng(1).random(labels.shape) < 0.25
    typed = np.where(
        unknown, np.resize(["", "-1", "NA", "-1.0", ""], labels.shape), labels.astype(str)
    )
    columns = {f"label_{k}": typed[:, k] for k in range(4)}
    found, notes = table(columns | {f"logit_{k}": logits[:, k] for k in range(4)})
    np.testing.assert_array_equal(found.labels, np.where(unknown, -1, labels))
    assert any(f"{unknown.sum():,} of the 4,800 labels are unknown" in note for note in notes)

    labelled = ~unknown.all(1)
    assert not labelled.all()
    result = jaxdgp.audit(
        logits=logits, labels=np.where(unknown, np.nan, labels), member=MEMBER, attacks={"steps": 0}
    )
    loss = (np.logaddexp(0, (1 - 2 * labels) * logits) * ~unknown).sum(1)
    np.testing.assert_allclose(result.records["loss"][labelled], loss[labelled], 1e-6, 1e-9)
    expected = roc_auc_score(MEMBER[labelled], -loss[labelled])
    assert result.metrics["mi/all/loss/auc"] == pytest.approx(expected)


@pytest.mark.parametrize("absent", [-1, np.nan])
def test_labels_without_any_zero_are_ambiguous(absent):
    logits, labels = findings()
    with pytest.raises(InputError, match="could mean absent or unknown"):
        checked(logits=logits, labels=np.where(labels, 1, absent))


def test_only_predicted_classes(table, tmp_path):
    logits, labels = model(3, lead=1)
    names, top = np.array(["cat", "dog", "fox"]), logits.argmax(1)
    np.savez(tmp_path / "p.npz", pred=top + 1.0, labels=labels + 1, member=MEMBER)
    for found in (
        table({"label": names[labels], "Prediction": np.strings.upper(names[top])})[0],
        check_predictions(read_archive(tmp_path / "p.npz", (), None)),
    ):
        assert found.top_class_only
        np.testing.assert_array_equal(found.logits.argmax(1) == found.labels, top == labels)
    result = jaxdgp.audit(predicted=top, labels=labels, member=MEMBER)
    expected = roc_auc_score(MEMBER, top == labels)
    assert result.metrics["mi/all/label_only/auc"] == pytest.approx(expected)
    assert "mi/all/loss/auc" not in result.metrics
    slips = np.resize(["Cat.", "dog", "fox", "wolf"], ROWS)
    found, notes = table({"label": names[labels], "Predicted Label": slips})
    assert found.class_names == ("cat", "dog", "fox", "wolf")
    assert any(note.startswith("300 predictions are of a class that no label") for note in notes)
    with pytest.raises(InputError, match="name them `prob`"):
        table({"label": labels, "prediction": true_class(logits, labels)})


def test_covariates_are_numbers_or_text_and_never_the_answer(table, tmp_path):
    logits, labels = model(2)
    columns = {"label": labels, "logit": logits[:, 1] - logits[:, 0]}
    columns |= {"Age": np.resize([61.5, np.nan], ROWS), "ward": np.resize(["a", "NA"], ROWS)}
    found, notes = table(columns, covariates=["age", "ward", "label"])
    np.testing.assert_equal(
        {k: v[:2] for k, v in found.covariates.items()}, {"Age": [61.5, np.nan], "ward": ["a", ""]}
    )
    assert not notes
    for name in ("member", "logit"):
        with pytest.raises(InputError, match="cannot be a covariate"):
            table(columns, covariates=[name])
    np.savez(tmp_path / "p.npz", logits=logits, labels=labels, member=MEMBER, x=logits)
    assert list(read_archive(tmp_path / "p.npz", (), None, ["X"]).covariates) == ["x[0]", "x[1]"]


def misreadings():
    logits, labels = model(10)
    yield "rotated", np.roll(logits, 1, 1), labels, "in the order 9, 0, 1, 2"
    yield "two of ten swapped", logits[:, [1, 0, *range(2, 10)]], labels, "order 1, 0, 2"
    yield "rows out of step", np.roll(2 * logits, 1, 0), labels, "as guessing would"
    logits, labels = model(2, mix=[0.9, 0.1])
    yield "the negative class", logits[:, 0] - logits[:, 1], labels, "order 1, 0"
    for mix in ([0.8, 0.2], [0.5, 0.5], [0.2, 0.8]):
        logits, labels = model(2, lead=1.5, mix=mix)
        yield f"true class {mix}", special.logit(true_class(logits, labels)), labels, "true class"
    logits, labels = findings()
    yield "findings swapped", logits[:, [0, 2, 1, 3]], labels, "order 0, 2, 1, 3"
    yield "findings negated", -logits, labels, "worse than guessing"


@pytest.mark.parametrize("case", list(misreadings()), ids=lambda case: case[0])
def test_a_misread_model_is_noticed(case):
    _, logits, labels, words = case
    assert words in find_misreading(checked(logits=logits, labels=labels)[0])


def test_a_weak_model_is_not_taken_for_a_misread_one():
    for seed in range(10):
        cases = [model(k, lead, seed) for k in (2, 3, 10, 100) for lead in (0, 0.3, 1)]
        cases += [findings(seed, lead) for lead in (0, 0.3)]
        logits, labels = model(10, 1.2, seed)
        cases.append((10 * logits, labels))
        for mix in ([0.9, 0.1], [0.1, 0.9]):
            logits, labels = model(2, 0.2, seed, mix)
            cases += [(0.2 * logits + np.log(mix), labels), (logits, labels)]
        for logits, labels in cases:
            assert find_misreading(checked(logits=logits, labels=labels)[0]) is None


def test_references_with_another_class_order_are_noticed():
    logits, labels = model(3)
    found, _ = checked(logits=logits, labels=labels)
    theirs = {"logits": np.stack([logits, logits[:, ::-1]]), "member": np.stack([MEMBER, ~MEMBER])}
    references = check_references(theirs, found, "r.npz", by_id=False)
    assert find_misreading(found, references).startswith("Reference model 1 gets")


def test_a_list_of_tensors_that_need_gradients():
    torch = pytest.importorskip("torch")
    logits, labels = model(3)
    rows = list(torch.tensor(logits, requires_grad=True))
    assert_read_as(checked(logits=rows, labels=list(torch.tensor(labels)))[0], logits, labels)
