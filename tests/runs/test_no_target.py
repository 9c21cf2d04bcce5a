"""`data.targets=none` trains on every domain."""

import numpy as np
import pytest

import jaxdgp
from jaxdgp.data.load import domain_names
from jaxdgp.errors import InputError
from tests.datasets.support import custom, load, section, write_table


def table(folder, domains):
    x = np.random.default_rng(0).normal(size=120)
    return write_table(folder / "t.csv", x=x, label=x > 0, domain=np.resize(domains, 120))


def test_a_run_trains_on_every_domain_and_is_attacked_on_iid_alone(tmp_path):
    overrides = {"data.path": table(tmp_path, [*"abc"]), "data.targets": "none", "attacks.steps": 0}
    results = jaxdgp.train(jaxdgp.get_config("custom:logistic", overrides), tmp_path / "run")
    stored = np.load(tmp_path / "run" / "predictions.npz")
    assert set(stored["domain"][stored["member"].astype(bool)]) == {*"abc"}
    assert results["accuracy/holdout"] > 0.8
    assert {name.split("/")[1] for name in results if name.startswith("mi/")} == {"iid"}
    assert not [name for name in results if "ood" in name]
    assert "No domain was left out" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_one_domain_is_enough_without_a_target(tmp_path):
    assert custom(table(tmp_path, ["a"]), targets=("none",)).sources == ("a",)
    with pytest.raises(InputError, match=r"data\.targets=none"):
        custom(table(tmp_path, ["a"]), targets=())


def test_a_domain_called_none_is_the_target_unless_it_is_listed_as_a_source(tmp_path):
    path = table(tmp_path, ["a", "none"])
    assert custom(path, targets=("none",)).targets == ("none",)
    assert custom(path, targets=("none",), sources=("a", "none")).targets == ()


def test_data_that_makes_its_domains_makes_only_the_sources():
    keys = {"sources": ("15", "30"), "targets": ("none",), "per_domain": 20}
    dataset = load("digits", **keys)
    assert (set(dataset.domains), dataset.targets) == ({"15", "30"}, ())
    assert domain_names(section("digits", **keys)) == ("15", "30")
