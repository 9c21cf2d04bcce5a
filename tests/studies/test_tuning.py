"""A study that takes its values from a finished search."""

import json
import shutil

import pandas as pd
import pytest

from jaxdgp import InputError, get_study_config, run_study
from jaxdgp.reports.render import figures
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.plan import plan, run_config_of
from tests.studies.test_run import TINY

SHARED = TINY | {"per_method.sd.method.penalty_weight": 3.0, "methods": "sd"}
SEARCH = {"search.trials": 3, "search.space": "method.penalty_weight=times,0.1,0.001"}
SEARCH |= {"search.fixed": "optim.learning_rate,optim.weight_decay"}
SEARCH |= {"run.train.epochs": 15, "run.data.per_domain": 200}


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "_compose", lambda *_: None)
        patch.setattr(figures, "_save", lambda *_: b"")
        run_study(get_study_config("digits", SHARED | SEARCH), folder)
    return folder


def tuned(search, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    given = TINY | {"methods": "erm,sd", "fleet": 4, "tuned_by": str(search)} | keys
    config = resolve_study(get_study_config("digits", given))
    return {run.name: run_config_of(config, run) for run in plan(config).runs}


def test_a_fleet_takes_the_weight_with_the_best_source_validation(search):
    rows = pd.read_csv(search / "results.csv").query("metric == 'accuracy/val'")
    weights = {
        run: json.loads((search / "runs" / run / "config.json").read_text())["method"][
            "penalty_weight"
        ]
        for run in rows["run"]
    }
    assert list(weights.values()) == [3, 0.3, 0.003]
    best = weights[rows["run"][rows["value"].idxmax()]]
    assert best != 3
    configs = tuned(search)
    assert list(configs) == ["erm-fleet", "sd-fleet"]
    assert configs["sd-fleet"].method.penalty_weight == best


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"run__data__targets": "60"}, "targets=0.90, where it is 60 .*Search on the same data"),
        ({"seeds": "1"}, "selected no trial for sd-fleet"),
        ({"fleet": 0, "search__trials": 2}, "takes the place of a search"),
        ({"tuned_by": "nowhere"}, "Run the search first"),
    ],
)
def test_a_search_of_something_else_is_refused(search, keys, message):
    with pytest.raises(InputError, match=message):
        tuned(search, **keys)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("study.json", "source_validation", "target_oracle", "selected on the targets"),
        ("runs.csv", "finished", "running", "has not finished sd-seed0"),
    ],
)
def test_an_oracle_and_an_unfinished_search_are_refused(search, tmp_path, file, old, new, message):
    path = shutil.copytree(search, tmp_path / "copy") / file
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=message):
        tuned(path.parent)


@pytest.mark.parametrize("base", ["rotated_mnist_lenet", "diabetes"])
def test_the_answers_search_gives_erm_as_many_trials_as_its_rivals(base):
    config = resolve_study(get_study_config(f"answer:{base},search"))
    runs = {(run.method, run.trial): run.overrides for run in plan(config).runs}
    assert {method for method, trial in runs if trial == 2} == set(config.methods) - {"majority"}
    assert not {"dp_sgd", "dp_lda"} & set(config.methods)
    for method in {"erm", "csd", "irm", "vrex", "mixup", "fishr", "eqrm"}:
        one, other = runs[method, 1], runs[method, 2]
        assert sum(one[key] != other[key] for key in one) == 1, method
    assert runs["irm", 2]["method.penalty_weight"] == 10
    assert runs["mixup", 1]["method.alpha"] == 0.02
    assert runs["erm", 2]["optim.learning_rate"] == pytest.approx(
        3 * config.run.optim.learning_rate
    )
