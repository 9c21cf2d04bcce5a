import numpy as np
import pytest

from jaxdgp.data.checks import check_dataset
from jaxdgp.data.load import describe
from jaxdgp.errors import InputError
from jaxdgp.types import Dataset, ImageFormat

SOUND = {
    "inputs": np.zeros((6, 2), np.float32),
    "labels": np.array([0, 1, 1, 0, 1, 1]),
    "domains": np.array(list("aaaabb")),
    "splits": np.array(["train", "train", "val", "test", "train", "val"]),
    "ids": np.arange(6),
    "class_names": ("no", "yes"),
    "sources": ("a",),
    "targets": ("b",),
}


def test_describe_counts_domains_by_split_and_class():
    dataset = Dataset(**SOUND)
    check_dataset(dataset, "mine.py")
    assert describe(dataset).splitlines()[1:] == [
        "  domain  role    train  val  test  |  no  yes",
        "  a       source      2    1     1  |   2    2",
        "  b       target      1    1     0  |   0    2",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": np.zeros((6, 2))}, "must be float32"),
        ({"inputs": np.full((6, 2), np.nan, np.float32)}, "NaN"),
        ({"image": ImageFormat()}, "must be uint8"),
        (
            {"inputs": np.zeros((6, 4, 4, 1), np.uint8), "image": ImageFormat(mean=(0, 0, 0))},
            "per channel",
        ),
        ({"labels": [0, 1, 1, 0, 1, 1]}, "labels must be a NumPy array"),
        ({"labels": np.arange(6)}, "from 0 to 1"),
        ({"groups": np.arange(5)}, "groups must be a NumPy array of 6"),
        ({"domains": SOUND["domains"].astype(object)}, "astype"),
        ({"domains": np.array(list("aaaabz"))}, "domains z are neither"),
        ({"splits": np.full(6, "valid")}, "not valid"),
        ({"splits": np.full(6, "train")}, "no validation rows"),
        ({"splits": np.full(6, "val")}, "'a' has no training rows"),
        ({"ids": np.zeros(6)}, "ids must all differ"),
        ({"sources": ["a"]}, "sources must be a tuple"),
        ({"target_objects": "fresh"}, "'b' has no rows to score"),
        ({"objects": np.array([1, 2, 3, 1, 4, 5])}, "objects 1 are on both sides"),
    ],
)
def test_a_users_dataset_is_checked(change, message):
    with pytest.raises(InputError, match=message):
        check_dataset(Dataset(**SOUND | change), "mine.py")
