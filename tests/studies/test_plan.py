import math
import re

import numpy as np
import pytest
from scipy import stats

from jaxdgp import InputError, get_study_config, run_study
from jaxdgp.config.files import built_in_configs
from jaxdgp.workflows.studies.config import PAPER_METHODS, resolve_study
from jaxdgp.workflows.studies.plan import in_working_order, plan, run_config_of
from jaxdgp.workflows.studies.search import draw
from jaxdgp.workflows.studies.variants import add_sweeps
from tests import support

TABLE = """
import numpy as np
from ml_collections import ConfigDict
from jaxdgp.extend import Dataset, run_config

def default_config():
    return ConfigDict({"sources": (), "targets": ()})

def domain_names(config):
    return ("site 10", "site 9", "b/c")

def load(config):
    rng = np.random.default_rng(0)
    return Dataset(
        inputs=rng.normal(size=(90, 2)).astype(np.float32),
        labels=np.arange(90) % 2,
        domains=np.repeat(domain_names(config), 30),
        splits=np.tile(["train", "val", "test"], 30),
        ids=np.arange(90),
        class_names=("no", "yes"),
        sources=config.sources,
        targets=config.targets,
    )

def get_config(method="erm"):
    return run_config(__file__, "mlp", method)
"""


def planned(name="digits", **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return plan(resolve_study(get_study_config(name, {"seeds": "0", **overrides})))


def overrides_by_name(record):
    return {run.name: dict(run.overrides) for run in record.runs}


def test_an_option_is_swept_only_for_the_methods_that_have_it():
    sweep = ("train.epochs=2", "method.penalty_weight=0.50,1e1")
    runs = planned(methods="erm,irm", sweep=sweep).runs
    assert [(run.name, run.variant) for run in runs] == [
        ("erm-train.epochs=2-seed0", "train.epochs=2"),
        (
            "irm-method.penalty_weight=0.5-train.epochs=2-seed0",
            "method.penalty_weight=0.5,train.epochs=2",
        ),
        (
            "irm-method.penalty_weight=10-train.epochs=2-seed0",
            "method.penalty_weight=10,train.epochs=2",
        ),
    ]
    assert runs[2].overrides == {"method.penalty_weight": 10.0, "train.epochs": 2}


def test_a_methods_own_sweep_and_a_later_flag_replace_the_general_one():
    sweep = add_sweeps(
        ("method.penalty_weight=1,2",),
        ("method.penalty_weight=3", "per_method.irm.method.penalty_weight=4"),
    )
    runs = planned(methods="coral,irm", sweep=sweep).runs
    assert [run.overrides["method.penalty_weight"] for run in runs] == [3, 4]


def test_an_option_whose_default_is_none_can_be_swept():
    (run,) = planned(methods="dp_sgd", sweep="method.noise_multiplier=2").runs
    assert run.overrides == {"method.noise_multiplier": 2.0}


def test_named_variants():
    record = planned(
        methods="erm,irm",
        variants=({"name": "usual"}, {"name": "strong", "method": {"penalty_weight": 9}}),
        variants__few__data__sources="30,45",
        variants__usual__methods="irm,csd",
    )
    few = {"data.sources": ("30", "45")}
    assert overrides_by_name(record) == {
        "erm-seed0": {},
        "erm-few-seed0": few,
        "irm-usual-seed0": {},
        "irm-strong-seed0": {"method.penalty_weight": 9.0},
        "irm-few-seed0": few,
    }


def test_names_are_safe_and_distinct():
    names = ("../up", ".._up", "../../up", "é", "è", "x" * 300, "x" * 301, "a b", "a-b")
    runs = planned(methods="erm", variants=tuple({"name": name} for name in names)).runs
    assert len({run.name for run in runs}) == len(names)
    assert all(re.fullmatch(r"erm-[\w.=+-]{1,110}-seed0", run.name, re.ASCII) for run in runs)


def test_a_study_that_grows_keeps_its_runs():
    plain = overrides_by_name(planned(methods="irm"))
    small = overrides_by_name(planned(methods="irm", search__trials=3))
    large = overrides_by_name(planned(methods="erm,irm", seeds="1,0", search__trials=5))
    assert (len(plain), len(small), len(large)) == (1, 3, 20)
    assert plain.items() <= small.items()
    assert all(large[name] == overrides for name, overrides in small.items())
    other = overrides_by_name(planned(methods="irm", search__trials=3, search__seed=1))
    assert other["irm-trial=1-seed0"] != small["irm-trial=1-seed0"]


def test_draws_follow_their_distributions():
    def many(*distribution):
        return [draw("key", distribution, 0, trial) for trial in range(600)]

    assert stats.kstest(many("uniform", 2, 5), stats.uniform(2, 3).cdf).pvalue > 0.01
    assert stats.kstest(many("log_uniform", 1e-3, 10), stats.loguniform(1e-3, 10).cdf).pvalue > 0.01
    assert stats.chisquare(np.bincount(many("choice", 0, 1, 2))).pvalue > 0.01


def test_every_built_in_space_gives_valid_runs():
    config = resolve_study(
        get_study_config(
            "digits",
            {"methods": support.METHODS, "search.trials": 2, "seeds": 0},
        )
    )
    for run in plan(config).runs:
        assert bool(run.overrides) == bool(run.trial)
        assert math.isfinite(run_config_of(config, run).optim.learning_rate)


def test_a_studys_default_ranges_replace_the_methods_and_give_way_to_the_users():
    default = ("optim.learning_rate=choice,0.25", "optim.momentum=choice,0.5")
    assert len(planned(methods="erm", seeds=0, search__default_space=default).runs) == 1
    record = planned(
        methods="erm",
        seeds=0,
        search__trials=2,
        search__default_space=default,
        search__space="optim.momentum=choice,0.75",
    )
    drawn = record.runs[-1].overrides
    assert (drawn["optim.learning_rate"], drawn["optim.momentum"]) == (0.25, 0.75)


def test_swept_and_fixed_keys_are_not_searched_and_a_space_can_be_replaced():
    record = planned(
        methods="irm",
        sweep="method.penalty_weight=7",
        search__trials=2,
        search__fixed="optim.weight_decay",
        search__space=("optim.learning_rate=choice,0.3", "train.epochs=uniform,2.6,3.4"),
    )
    expected = {"method.penalty_weight": 7.0, "optim.learning_rate": 0.3, "train.epochs": 3}
    assert record.runs[1].overrides == expected


def test_selecting_by_held_out_sources_never_loads_a_target():
    record = planned(methods="erm", search__trials=2, selection="leave_one_source_out")
    folds = [run for run in record.runs if run.held_out]
    assert (len(record.runs), len(folds)) == (12, 10)
    for run in folds:
        assert run.overrides["data.targets"] == (run.held_out,)
        sources = run.overrides["data.sources"]
        assert sorted((*sources, run.held_out)) == ["15", "30", "45", "60", "75"]


def test_the_lenet_table_leaves_each_angle_out():
    config = resolve_study(get_study_config("lenet_leave_one_out", {"seeds": "0"}))
    runs = [run for run in plan(config).runs if run.method == "matchdg"]
    angles = ["0", "15", "30", "45", "60", "75"]
    assert [run.variant for run in runs] == [f"target={angle}" for angle in angles]
    run = run_config_of(config, runs[2])
    assert (run.data.sources, run.data.targets) == (("0", "15", "45", "60", "75"), ("30",))
    assert (run.method.penalty_weight, run.method.match_batch_size) == (1.0, 512)


@pytest.mark.parametrize(
    ("name", "count"), [("match_fraction", 6), ("fewer_sources", 18), ("penalty_tradeoff", 21)]
)
def test_ablations_run_on_any_run_config(name, count):
    assert name in built_in_configs("experiments")
    assert len(planned(f"{name}:digits").runs) == count


def test_a_default_study_of_a_table_leaves_out_what_cannot_run(tmp_path):
    (tmp_path / "table.py").write_text(TABLE)
    record = planned(str(tmp_path / "table.py"))
    assert {run.method for run in record.runs} == {"erm", "random_match", "irm", "csd", "matchdg"}
    assert re.match("The method perfect_match is left out.*no object", record.notes[0])
    assert re.match("The method hybrid is left out.*a table", record.notes[1])
    assert [run.target for run in record.runs[:3]] == ["b/c", "site 9", "site 10"]


def test_a_default_study_of_one_source_keeps_the_methods_that_need_no_second():
    record = planned(run__data__sources="30", run__data__per_domain=20)
    assert [run.method for run in record.runs] == ["erm", "irm"]
    assert len(record.notes) == 5


def test_a_method_asked_for_by_name_is_refused_instead(tmp_path):
    (tmp_path / "table.py").write_text(TABLE)
    named = get_study_config(tmp_path / "table.py", {"methods": PAPER_METHODS, "seeds": "0"})
    assigned = get_study_config(tmp_path / "table.py")
    assigned.methods = ("erm", "perfect_match")
    for config in (named, assigned):
        with pytest.raises(InputError, match="perfect_match pairs the views of one object"):
            run_study(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_runs_on_one_dataset_follow_each_other():
    config = resolve_study(get_study_config("digits", {"methods": "erm,irm", "seeds": "0,1"}))
    runs = plan(config).runs
    order = in_working_order(runs, {run.name: run_config_of(config, run) for run in runs})
    assert order == ["erm-seed0", "irm-seed0", "erm-seed1", "irm-seed1"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sweep": "train.epochs"}, "takes KEY=VALUE"),
        ({"sweep": "seed=1,2"}, "--config.seeds"),
        ({"sweep": "train.epoch=1,2"}, "--sweep.*Did you mean 'train.epochs'"),
        ({"sweep": "train.epochs=1,x"}, "whole number"),
        ({"sweep": "method.temperature=1"}, "no method of the study has"),
        ({"sweep": "per_method.csd.train.epochs=1"}, "not among the study's methods"),
        ({"sweep": ("train.epochs=1", "train.epochs=2")}, "twice"),
        ({"sweep": "train.epochs=1", "variants__a__train__epochs": 2}, "both set train.epochs"),
        ({"per_method__irm__method__penalty_weight": "None"}, "cannot be None"),
        ({"variants__a__methods": "imr"}, "Unknown method 'imr'"),
        ({"variants__a__methods": "csd"}, "nothing to run"),
        ({"variants": ({"name": "a"}, {"name": "A"})}, "would share the folder"),
        ({"search__trials": 2, "search__space": "optim.momentum=log_uniform,0,1"}, "above 0"),
        ({"search__trials": 2, "search__space": "optim.rate=uniform,0,1"}, "Unknown config key"),
        ({"search__trials": 2, "search__fixed": "optim.momentum"}, "search.fixed"),
    ],
)
def test_refuses_with_the_fix(overrides, message):
    with pytest.raises(InputError, match=message):
        planned(methods="erm,irm", **overrides)
