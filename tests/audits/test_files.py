import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import special

from jaxdgp.data.tables import limits
from jaxdgp.errors import InputError
from jaxdgp.workflows.audits import archives
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.reference_input import check_references
from jaxdgp.workflows.audits.table_file import read_table_file

RNG = np.random.default_rng(0)
LOGITS, LABELS, MEMBER = RNG.normal(size=(40, 12)), np.arange(40) % 12, np.arange(40) < 20


@pytest.fixture
def read(tmp_path):
    def saved(text, attributes=(), classes=None):
        (tmp_path / "p.csv").write_text(text)
        given = read_table_file(tmp_path / "p.csv", attributes, classes)
        return check_predictions(given), given.notes

    return saved


def frame(prefix, scores):
    columns = {f"{prefix}_{index}": column for index, column in enumerate(scores.T)}
    return pd.DataFrame({"label": LABELS, "member": MEMBER, **dict(sorted(columns.items()))})


def test_logit_10_comes_after_logit_9(read):
    found, _ = read(frame("Logit", LOGITS).to_csv(sep=";", decimal=","))
    np.testing.assert_array_equal(found.logits, LOGITS)
    np.testing.assert_array_equal(found.labels, LABELS)


def test_codes_with_leading_zeros_are_no_numbers(tmp_path):
    codes = [f"{100 + row // 2:04}" if row % 2 else str(100 + row // 2) for row in range(40)]
    given = frame("logit", LOGITS).assign(ward=codes, town=codes, age=np.arange(40))
    given.to_csv(tmp_path / "p.csv", index=False)
    found = read_table_file(tmp_path / "p.csv", ["town"], None, ["ward", "age"])
    assert found.covariates["ward"].tolist() == found.attributes["town"].tolist() == codes
    np.testing.assert_array_equal(found.covariates["age"], np.arange(40))
    assert not found.notes


def test_rounded_probabilities_are_taken_with_a_note(read):
    probs = special.softmax(3 * LOGITS, axis=1)
    found, notes = read(frame("prob", probs.round(2)).to_csv(index=False))
    assert np.abs(special.softmax(found.logits, axis=1) - probs).max() < 0.04
    assert any("rounded to 2 decimals" in note for note in notes)


@pytest.mark.parametrize(
    ("text", "classes", "names"),
    [
        ("prob_cat,PROB_Dog,label\n.2,.8,dog\n.9,.1,cat", None, ("cat", "Dog")),
        ("prob_dog,prob_cat,label\n.8,.2,dog\n.1,.9,cat", ("cat", "dog"), ("cat", "dog")),
        ("prob_0,prob_1,label\n.2,.8,dog\n.9,.1,cat", ("cat", "dog"), ("cat", "dog")),
        ("prob_1,prob_2,label\n.2,.8,2\n.9,.1,1.0", None, ("1", "2")),
        ("prob_0,prob_1,label\n.2,.8,0\n.9,.1,1", ("1", "0"), ("1", "0")),
        ("prob_0,prob_1,label\n.2,.8,True\n.9,.1,False", None, ("0", "1")),
        ("Prob 0,prob1,label\n.2,.8,1\n.9,.1,0", None, ("0", "1")),
        ("prob,label\n.8,1\n.1,0", None, ("0", "1")),
        ("prob_0,label\n.8,1\n.1,0", None, ("0", "1")),
        ("prob_1,label\n.8,ill\n.1,well", ("well", "ill"), ("well", "ill")),
        ("prob_ill,label\n.8,ill\n.1,well", None, ("well", "ill")),
        ("prob_ill,label\n.8,1\n.1,0", None, ("0", "1")),
    ],
)
def test_labels_find_their_columns(read, text, classes, names):
    lines = zip(text.split("\n"), ("member", "yes", "no"), strict=True)
    found, _ = read("\n".join(map(",".join, lines)), classes=classes)
    np.testing.assert_allclose(special.softmax(found.logits, axis=1), [[0.2, 0.8], [0.9, 0.1]])
    assert (found.labels.tolist(), found.class_names) == ([1, 0], names)


def test_multi_label_columns_pair_by_name(read):
    found, _ = read("label_b,label_a,logit_a,logit_b,member\n1,0,-2,3,1\n1,1,4,5,0\n")
    assert found.labels.tolist() == [[False, True], [True, True]]
    assert found.logits.tolist() == [[-2, 3], [4, 5]]


def test_text_columns_stay_as_typed_and_unused_ones_are_named(read):
    text = "id,domain,label,member,logit,dose,patient\n007,1.10,1,1,2,1.10,p\n7,1.1,0,0,-2,NA,q\n"
    found, notes = read(text, attributes=["DOSE"])
    assert (found.ids.tolist(), found.domains.tolist()) == (["007", "7"], ["1.10", "1.1"])
    assert found.attributes["DOSE"].tolist() == ["1.10", ""]
    assert any("Not used: 'patient'" in note for note in notes)


def test_a_measurement_with_placeholders_stays_a_number(read):
    rows = "".join(f"{n % 2},{n // 6},1,{n or '.'}\n" for n in range(12))
    found, _ = read(f"label,member,logit,age\n{rows}", attributes=["age"])
    np.testing.assert_array_equal(found.attributes["age"], [np.nan, *range(1, 12)])


def test_two_spellings_of_a_domain_are_pointed_out(read):
    _, notes = read("domain,label,member,logit\nOslo,1,1,2\noslo,0,0,-2\n")
    assert any("both 'Oslo' and 'oslo'" in note for note in notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,member,logit_0,logit_1\n0,1,1,2\n\n1,0,3,nan\n", "line 4, column 'logit_1'"),
        ("label,member,logit_0,logit_1\n0,1,1,2\n2,0,3,4\n", "line 3, column 'label'"),
        ("label,member,logit_0,logit_1\n0,1,1,2\n1,maybe,3,4\n", "line 3, column 'member'"),
        (
            "label,member,prob_0,prob_1\n0,1,.5,.5\n1,0,.2,.2\n",
            "line 3, columns 'prob_0' to 'prob_1'",
        ),
        ("label,member,prob_0,prob_1\n0,1,.5,.5\n1,0,2,-1\n", "line 3, column 'prob_0'"),
        ("id,label,member,logit\na,0,1,1\na,1,0,3\n", "line 2, column 'id'.*line 3"),
        ("label,member,logit_0,logit_1,logit_3\n0,1,1,2,3\n1,0,3,4,5\n", "skip number 2"),
        ("label,member,logit_1,logit_2\n0,1,1,2\n1,0,3,4\n", "line 2, column 'label'"),
        ("label,member,score\n0,1,1\n1,0,3\n", "has no scores"),
        ("label,membr,logit\n0,1,1\n1,0,3\n", "Unknown column 'member'. Did you mean 'membr'"),
        ("label_0,label_1,member,logit_0\n0,1,1,1\n1,1,0,3\n", "a label column for each"),
    ],
)
def test_a_bad_table_names_line_and_column(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_stored_class_names_never_reorder_stored_indices(tmp_path):
    names = sorted(map(str, range(12)))
    np.savez(tmp_path / "p.npz", logits=LOGITS, labels=LABELS, member=MEMBER, classes=names)
    found = check_predictions(archives.read_archive(tmp_path / "p.npz", (), None))
    np.testing.assert_array_equal(found.labels, LABELS)


def claim(path, shape):
    """An archive whose header promises more than it holds."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("logits.npy", header.getvalue())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.savez(path, labels=np.array([{}], object)), "'labels' .* is pickled"),
        (lambda path: claim(path, (10**9, 10)), "at most 500,000,000"),
        (lambda path: claim(path, (10**6, 10)), "shorter than its shape"),
        (
            lambda path: np.savez_compressed(path, logits=np.zeros(10**6)),
            "more than 1,000,000 bytes of arrays",
        ),
        (lambda path: path.write_text("label,member"), "not a sound NPZ"),
        (lambda path: None, "Cannot read"),
    ],
)
def test_a_bad_archive_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, write, message):
    monkeypatch.setitem(limits.LIMITS, "bytes of arrays", (10**6, ""))
    write(tmp_path / "p.npz")
    with pytest.raises(InputError, match=message):
        archives.read_archive(tmp_path / "p.npz", (), None)


def test_references_are_joined_on_id(read):
    found, _ = read("id,label,member,logit\n30,1,1,2\n10,0,0,-2\n")
    arrays = {"logits": np.array([[1.0, 2, 3]]), "member": np.array([[0, 0, 1]])}
    joined = check_references(arrays | {"id": np.array([10, 20, 30])}, found, "r.npz", by_id=True)
    assert joined.logits.tolist() == [[[0, 3], [0, 1]]]
    assert joined.member.tolist() == [[True, False]]
    for ids, message in (([10, 20, 40], "lacks 1 .* '30'"), ([10, 30, 30], "'30' occurs twice")):
        with pytest.raises(InputError, match=message):
            check_references(arrays | {"id": np.array(ids)}, found, "r.npz", by_id=True)
