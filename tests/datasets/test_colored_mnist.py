import numpy as np
import pytest

import jaxdgp
from jaxdgp.config.run import resolve
from jaxdgp.data.load import load_dataset
from jaxdgp.data.readers.idx import read_training_set
from jaxdgp.errors import InputError


def load(argument="erm", **data):
    overrides = {f"data.{key}": value for key, value in data.items()}
    return load_dataset(resolve(jaxdgp.get_config(f"colored_mnist:{argument}", overrides)).data)


def test_labels_and_colours_have_the_published_rates(data_dir):
    dataset, (images, digits) = load(), read_training_set("mnist")
    assert [len(dataset.rows(name, "train")) for name in dataset.sources] == [25_000, 25_000]
    assert np.mean(dataset.labels != (digits[dataset.objects] >= 5)) == pytest.approx(
        0.25, abs=0.01
    )
    lit = dataset.inputs.any((1, 2))
    assert np.all(lit.sum(1) == 1)
    np.testing.assert_array_equal(dataset.inputs.max(3), images[dataset.objects, ::2, ::2, 0])
    np.testing.assert_array_equal(lit.argmax(1), dataset.attributes["color"])
    for domain in ("0.1", "0.2", "0.9"):
        disagrees = (lit.argmax(1) != dataset.labels)[dataset.domains == domain]
        assert disagrees.mean() == pytest.approx(float(domain), abs=0.01)
    trained = dataset.objects[dataset.source_rows("train")]
    assert len(np.unique(trained)) == 50_000
    assert not np.isin(dataset.objects[dataset.domains == "0.9"], trained).any()


def test_the_oracle_sees_the_same_digits_without_colour(data_dir):
    coloured, grey = load(per_domain=100), load("grayscale", per_domain=100)
    np.testing.assert_array_equal(grey.inputs, coloured.inputs.max(3, keepdims=True))
    np.testing.assert_array_equal(grey.labels, coloured.labels)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"targets": "red"}, "'red' is not a domain"),
        ({"targets": "90"}, "'90' is not a domain"),
        ({"sources": "0.1,0.2,0.3"}, "data.per_domain must be from 50 to 16666"),
    ],
)
def test_bad_options_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        load(**data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argument", "low", "high"), [("erm", 0, 0.25), ("irm", 0.62, 1), ("grayscale", 0.70, 1)]
)
def test_one_seed_of_the_published_result(data_dir, argument, low, high):
    from jaxdgp.workflows.runs.outputs import predict_all
    from tests.support import fit, make_setup

    (run_state,) = fit(make_setup(resolve(jaxdgp.get_config(f"colored_mnist:{argument}"))))
    dataset = run_state.setup.dataset
    right = predict_all(run_state).logits.argmax(1) == dataset.labels
    assert low < right[dataset.rows("0.9", "test")].mean() < high
