import json

import pytest

import jaxdgp
from jaxdgp.config.files import built_in_configs
from jaxdgp.config.run import resolve
from jaxdgp.config.values import split_values
from jaxdgp.errors import InputError
from tests.support import ROOT, finish, start_python


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("erm,irm", ["erm", "irm"]),
        ("('erm', \"irm\")", ["erm", "irm"]),
        ("(0,)", ["0"]),
        ("[1.10, 007]", ["1.10", "007"]),
        ("VA Long Beach", ["VA Long Beach"]),
        ("St Mary's,'Boston, MA'", ["St Mary's", "Boston, MA"]),
        ("Site (north)", ["Site (north)"]),
        ("(30,45),(30,45,60)", ["(30,45)", "(30,45,60)"]),
        ("()", []),
    ],
)
def test_values_are_split_as_typed(text, items):
    assert split_values(text) == items


def test_overrides_take_the_type_of_their_key():
    overrides = {
        "data.targets": "0,7.50",
        "data.seed": "3",
        "optim.learning_rate": "1",
        "model.hidden": "8",
        "report.examples": "True",
        "train.steps": "1e3",
    }
    config = resolve(jaxdgp.get_config("digits:irm", overrides))
    assert config.data.targets == ("0", "7.50")
    assert (config.data.seed, config.model.hidden, config.report.examples) == (3, (8,), True)
    assert isinstance(config.optim.learning_rate, float)
    assert (config.train.steps, config.train.epochs) == (1000, None)


def test_the_split_follows_the_seed_unless_it_is_set():
    assert resolve(jaxdgp.get_config("digits", {"seed": 4})).data.seed == 4


def test_another_model_brings_its_own_options():
    config = jaxdgp.get_config("digits", {"model.norm": "group", "model.name": "resnet18"})
    assert config.model.norm == "group"
    assert "hidden" not in config.model


def test_another_dataset_brings_its_defaults_and_keeps_what_was_set():
    data = jaxdgp.get_config("rotated_mnist", {"data.name": "rotated_fashion"}).data
    assert (data.per_domain, data.image_size) == (10_000, 224)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("digit", {}, "Did you mean 'digits'"),
        ("digits:imr", {}, "Unknown method 'imr'.*irm"),
        ("nowhere.py", {}, "no file nowhere.py"),
        ("digits", {"train.epoch": 1}, "Did you mean 'train.epochs'"),
        ("digits", {"epochs": 1}, "Did you mean 'train.epochs'"),
        ("digits", {"train": 1}, "Unknown config key 'train'"),
        ("digits", {"method.penalty_weight": 1}, "erm takes no options"),
        ("digits", {"method.name": "irm"}, "--config=NAME:irm"),
        ("digits", {"train.epochs": "2.5"}, "whole number"),
        ("digits", {"train.epochs": 0}, "above 0"),
        ("digits", {"train.epochs": 2, "train.steps": 5}, "Give one"),
        ("digits", {"train.batch_size": "None"}, "cannot be None"),
        ("digits", {"optim.learning_rate": "nan"}, "takes a number"),
        ("digits", {"optim.name": "adma"}, "Did you mean 'adam'"),
        ("digits", {"optim.period_epochs": 3}, "no effect"),
        ("digits", {"seed": -1}, "seed must be from 0"),
    ],
)
def test_a_bad_config_names_the_cause(name, overrides, message):
    with pytest.raises(InputError, match=message):
        resolve(jaxdgp.get_config(name, overrides))


def test_a_key_added_from_python_is_refused():
    config = jaxdgp.get_config("digits")
    config.optim.learning_rat = 0.1
    with pytest.raises(InputError, match=r"optim\.learning_rate"):
        resolve(config)


@pytest.mark.parametrize("name", built_in_configs("configs"))
def test_a_stored_config_resolves_to_itself(name, tmp_path):
    config = resolve(jaxdgp.get_config(name))
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    assert resolve(jaxdgp.get_config(tmp_path / "config.json")).to_dict() == config.to_dict()


def test_a_config_file_works_in_an_absl_program():
    program = (
        "from absl import app; from ml_collections import config_flags;"
        "flag = config_flags.DEFINE_config_file('config');"
        "app.run(lambda _: print(flag.value.method.penalty_weight, flag.value.train.steps))"
    )
    flags = ["--config.method.penalty_weight=3", "--config.train.steps=7"]
    config = f"--config={ROOT}/configs/rotated_mnist_lenet.py:irm"
    assert finish(start_python("-c", program, config, *flags))[0].split() == ["3.0", "7"]
