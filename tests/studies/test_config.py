import json
import logging
import sys

import pytest
from absl import flags
from ml_collections import config_flags

import jaxdgp
from jaxdgp import InputError, get_study_config
from jaxdgp.config.files import built_in_configs
from jaxdgp.config.run import resolve
from jaxdgp.results.record import PlannedRun
from jaxdgp.workflows.studies.config import PAPER_METHODS, resolve_study
from jaxdgp.workflows.studies.plan import run_config_of

RUN_CONFIG = """
from jaxdgp.extend import run_config

def get_config(method="erm"):
    config = run_config("digits", "mlp", method)
    config.train.epochs = 7
    if method == "coral":
        config.method.penalty_weight = 3.0
        config.optim.learning_rate = 0.5
    if method.endswith("mine.py"):
        config.train.steps = 9
    return config
"""
OWN_METHOD = """
from ml_collections import ConfigDict
from jaxdgp.methods.erm import build

def default_config():
    return ConfigDict({"strength": 1.0})
"""


def run_of(config, method, seed=0):
    return run_config_of(resolve_study(config), PlannedRun(name="", method=method, seed=seed))


@pytest.fixture
def run_file(tmp_path):
    (tmp_path / "run.py").write_text(RUN_CONFIG)
    return str(tmp_path / "run.py")


@pytest.mark.parametrize("name", ["digits", "rotated_fashion_lenet", "colored_rotated_mnist"])
def test_a_studys_run_is_the_run_that_train_makes(name):
    config = get_study_config(name)
    for method in config.methods:
        alone = resolve(jaxdgp.get_config(f"{name}:{method}", {"seed": 2}))
        assert run_of(config, method, 2).to_dict() == alone.to_dict()


@pytest.mark.parametrize("name", built_in_configs("experiments"))
def test_every_experiment_loads_again_from_its_json(name, tmp_path):
    stored = json.dumps(resolve_study(get_study_config(name)).to_dict(), sort_keys=True)
    (tmp_path / "config.json").write_text(stored)
    again = resolve_study(get_study_config(tmp_path / "config.json"))
    assert json.dumps(again.to_dict(), sort_keys=True) == stored


def test_per_method_wins_over_run():
    overrides = {
        "methods": "erm,irm,csd",
        "run.train.epochs": "5",
        "run.model.name": "lenet",
        "per_method.irm.train.steps": "30",
        "per_method.irm.method.penalty_weight": "10",
        "per_method.csd.model.name": "mlp",
        "per_method.csd.model.hidden": "8,4",
    }
    config = get_study_config("digits", overrides)
    erm, irm, csd = (run_of(config, method) for method in config.methods)
    assert (erm.train.epochs, erm.train.steps, erm.model.name) == (5, None, "lenet")
    assert (irm.train.epochs, irm.train.steps, irm.method.penalty_weight) == (None, 30, 10.0)
    assert (csd.model.name, csd.model.hidden) == ("mlp", (8, 4))


def test_one_method_can_unset_a_shared_key():
    key = "train.domains_per_step"
    config = get_study_config("digits", {f"run.{key}": 2, f"per_method.erm.{key}": "None"})
    assert (run_of(config, "erm")[key], run_of(config, "irm")[key]) == (None, 2)


def test_a_run_config_is_a_study_whose_added_methods_keep_their_settings(run_file, tmp_path):
    assert get_study_config(run_file).methods == PAPER_METHODS
    assert get_study_config(f"{run_file}:coral").methods == ("coral",)
    (tmp_path / "mine.py").write_text(OWN_METHOD)
    methods = ("erm", "coral", str(tmp_path / "mine.py"))
    for name in (run_file, f"{run_file}:coral"):
        config = get_study_config(name, {"methods": methods, "per_method.mine.method.strength": 2})
        erm, coral, mine = (run_of(config, method) for method in ("erm", "coral", "mine"))
        assert (erm.train.epochs, erm.optim.learning_rate) == (7, 0.01)
        assert (coral.method.penalty_weight, coral.optim.learning_rate) == (3.0, 0.5)
        assert (mine.train.steps, mine.method.strength, mine.method.name) == (9, 2.0, methods[2])


def test_a_stored_run_config_is_a_study_of_its_method(tmp_path):
    run = resolve(jaxdgp.get_config("digits:irm", {"method.penalty_weight": 4, "seed": 5}))
    (tmp_path / "config.json").write_text(json.dumps(run.to_dict()))
    config = get_study_config(tmp_path / "config.json")
    assert config.methods == ("irm",)
    assert run_of(config, "irm", 5).to_dict() == run.to_dict()
    assert run_of(config, "irm", 1).data.seed == 1


def test_a_shared_override_that_a_method_ignores_draws_a_warning(run_file, caplog):
    with caplog.at_level(logging.WARNING):
        get_study_config(run_file, {"methods": "erm,coral", "run.optim.learning_rate": 0.1})
    (message,) = caplog.messages
    assert "per_method.coral.optim.learning_rate" in message


def test_stock_absl_flags_override_a_study(tmp_path, monkeypatch):
    file = tmp_path / "study.py"
    file.write_text(
        "import jaxdgp\ndef get_config():\n    return jaxdgp.get_study_config('rotated_fashion')\n"
    )
    argv = [
        "program",
        f"--config={file}",
        "--config.methods=('irm','coral')",
        "--config.seeds=(4,)",
        "--config.run.train.epochs=5",
        "--config.per_method.coral.method.penalty_weight=10",
        "--config.per_method.coral.optim.learning_rate=0.2",
    ]
    monkeypatch.setattr(sys, "argv", argv)
    values = flags.FlagValues()
    config_flags.DEFINE_config_file("config", flag_values=values)
    values(argv)
    irm, coral = (run_of(values.config, method) for method in ("irm", "coral"))
    assert (irm.method.penalty_weight, irm.train.epochs) == (0.05, 5)
    assert (coral.method.penalty_weight, coral.optim.learning_rate) == (10, 0.2)


def test_a_method_after_a_studys_name_is_refused():
    with pytest.raises(InputError, match=r"--config\.methods=irm"):
        get_study_config("digits:irm")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"run.seed": 1}, "--config.seeds"),
        ({"seed": 1}, "--config.seeds"),
        ({"method": "irm"}, "--config.methods"),
        ({"per_method.irm.seed": 1}, "--config.seeds"),
        ({"per_method.irm.method.name": "erm"}, "--config.methods"),
        ({"run.method.penalty_weight": 1}, "per_method.NAME.method.penalty_weight"),
        ({"train.epochs": 1}, "Did you mean 'run.train.epochs'"),
        ({"run.train.epoch": 1}, "Did you mean 'run.train.epochs'"),
        ({"per_method.erm.method.penalty_weight": 1}, "per_method.erm.*erm takes no options"),
        ({"methods": "erm", "per_method.irm.train.epochs": 1}, "would have no effect"),
        ({"methods": "erm,imr"}, "Unknown method 'imr'. Did you mean 'irm'"),
        ({"methods": "erm,erm"}, "more than once"),
        ({"methods": "elsewhere/irm.py"}, "built-in's name"),
        ({"methods": ""}, "at least one method"),
        ({"seeds": "()"}, "at least one seed"),
        ({"seeds": "0,0"}, "more than once"),
        ({"seeds": "a"}, "whole number"),
        ({"seeds": "None"}, "cannot be None"),
        ({"variants": "short"}, "tuple of dicts"),
        ({"selection": "oracle", "search.trials": 2}, "target_oracle"),
        ({"selection": "target_oracle"}, "no effect without a search"),
        ({"search.trials": -1}, "at least 0"),
    ],
)
def test_refuses_with_the_fix(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_study(get_study_config("digits", overrides))
