import pytest

from jaxdgp.reports.render import text


@pytest.mark.parametrize(
    ("value", "signed", "shown"),
    [
        (1.26, False, "1.3"),
        (1.26, True, "+1.3"),
        (-1.26, True, f"{text.MINUS}1.3"),
        (-0.01, True, "0.0"),
        (None, False, text.MISSING),
        (float("nan"), False, text.MISSING),
    ],
)
def test_numbers(value, signed, shown):
    assert text.number(value, signed=signed) == shown


def test_listing():
    assert [text.listing(items) for items in ("", "a", "ab", "abc")] == [
        "",
        "a",
        "a and b",
        "a, b and c",
    ]
    assert text.listing("abcdef", 3) == "a, b and 4 more"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Cannot read /home/ann/trial/x.csv: no.", "Cannot read …/x.csv: no."),
        ("in '/Users/Ann Lee/My Data/x.csv'", "in '…/x.csv'"),
        ("data.path=~/ann/x.csv,seed=1", "data.path=…/x.csv,seed=1"),
        ("data.path=ann/x.csv", "data.path=…/x.csv"),
        ("gs://ann-bucket/runs/a", "…/a"),
        (r"C:\Users\ann\x.csv", "…/x.csv"),
        ("../ann/x.csv", "…/x.csv"),
    ],
)
def test_paths_lose_their_folders(given, kept):
    assert text.without_paths(given) == kept


@pytest.mark.parametrize(
    "given", ["mi/ood/loss/accuracy", "train / val / test", "1/2/3", "https://example.org/a/b"]
)
def test_other_slashes_stay(given):
    assert text.without_paths(given) == given
