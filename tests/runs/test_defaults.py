"""What a command does when it is told nothing, and what a folder remembers."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.config.run import resolve
from jaxdgp.training.run_state import RunState
from tests.support import fit, make_setup, sites, study_table, table_keys, tiny_config, train_table

pytestmark = pytest.mark.usefixtures("sandbox")
FOUND = "mi/iid/best/tpr@0.01"


def stored(folder, name="config"):
    return json.loads(Path(folder, f"{name}.json").read_text())


def test_a_tables_run_and_study_get_the_strong_attack_and_a_search_does_not():
    assert FOUND in train_table("logistic", attacks__reference_models=None)
    assert len(list(Path("run/references").iterdir())) == 8
    for folder, trials in (("study", 0), ("search", 2)):
        own = {"methods": "logistic", "search.trials": trials}
        rows = study_table(folder, own, attacks__reference_models=None)
        assert any(row.metric == FOUND for row in rows) == (not trials)


def test_a_convolutional_network_gets_none_and_nothing_reassures(capsys):
    keys = ("model.name=lenet", "data.per_domain=40", "train.steps=1", "attacks.steps=0")
    assert (
        main(["train", "--config=digits", *(f"--config.{k}" for k in keys), "--workdir=run"]) == 0
    )
    assert not Path("run/references").exists()
    for words in (capsys.readouterr().out, Path("run/report.html").read_text()):
        assert "Leakage is not measured" in words
        assert "no memorisation" not in words


@pytest.mark.parametrize(
    ("method", "start"),
    [("fishr", {"method__penalty_start_step": 30}), ("vrex", {"method__penalty_start_epoch": 5})],
)
def test_no_model_from_before_its_penalty_is_kept(method, start):
    # The rate is too high for the last epoch to be the best.
    keys = {"train__epochs": 6, "optim__learning_rate": 0.3, "method__penalty_weight": 0.1}
    runs = fit(*(make_setup(tiny_config(method, seed=seed, **keys, **start)) for seed in (0, 1)))
    scores = np.array([[line["accuracy/val"] for line in run.history] for run in runs])
    assert (scores[:, :5].max(1) > scores[:, 5]).any()
    assert [run.kept["step"] for run in runs] == [36, 36]


def test_a_penalty_that_would_never_start_is_moved_if_it_is_ours_and_else_refused():
    assert make_setup(tiny_config("vrex", train__epochs=5)).delays == (6,)
    with pytest.raises(jaxdgp.InputError, match="would never start"):
        make_setup(tiny_config("vrex", method__penalty_start_epoch=3))


@pytest.mark.parametrize(
    "method", ["erm", "irm", "coral", "group_dro", "mixup", "random_match", "csd", "fishr"]
)
def test_on_a_users_data_a_small_source_is_not_repeated(method):
    frame = sites(1000).assign(domain=np.repeat(list("abc"), [880, 40, 80]))
    setup = make_setup(resolve(jaxdgp.get_config(f"custom:{method}", table_keys(frame))))
    plan = RunState(setup).sample_epoch()
    shown = np.bincount(plan.inputs[plan.mask], minlength=len(setup.rows))
    small, large = (shown[setup.sources.domains == domain].mean() for domain in (1, 0))
    assert 0.8 < small / large < 1.25


def test_a_folder_gives_the_keys_that_a_command_does_not_set():
    first = train_table(optim__learning_rate=0.02, model__name="mlp", model__hidden=(4,))
    again = jaxdgp.train(jaxdgp.get_config("custom", {"attacks.size": 20}), "run")
    assert again["accuracy/ood"] == first["accuracy/ood"]
    assert (stored("run")["optim"]["learning_rate"], stored("run")["attacks"]["size"]) == (0.02, 20)
    config = jaxdgp.get_config("custom")
    config.optim.learning_rate = config.optim.learning_rate
    with pytest.raises(jaxdgp.InputError, match=r"learning_rate was 0\.02 and is now 0\.001"):
        jaxdgp.train(config, "run")


def test_a_study_grows_with_the_settings_that_it_has():
    study_table(own={"methods": "logistic", "per_method.logistic.method.C": 0.5})
    more = {"methods": "logistic,majority", "seeds": "0,1"}
    jaxdgp.run_study(jaxdgp.get_study_config("custom", more), "study")
    assert stored("study/runs/logistic-seed1")["method"]["C"] == 0.5
    assert stored("study/runs/majority-seed1")["data"]["targets"] == ["c"]


def test_a_sweep_of_a_method_that_is_no_longer_asked_for_stays_in_the_study():
    study_table(own={"methods": "logistic", "sweep": "method.C=0.5,2"})
    rows = study_table(own={"methods": "majority"})
    assert len({(row.method, row.variant) for row in rows}) == 3


def test_predictions_stand_under_the_ids_that_were_given(capsys):
    train_table("logistic", sites().assign(id=[f"p{row}" for row in range(300)]))
    new = sites(4).assign(id=["p9", "", "p7", "p9"], dose=[1, "#DIV/0!", 2, 3])
    new.to_csv("new.csv", index=False)
    assert main(["predict", "run", "new.csv", "--out=out.csv"]) == 0
    lines = Path("out.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
    assert [line.split(",")[0] for line in lines] == ["p9", "", "p7", "p9"]
    assert "placeholders count as blank, such as '#DIV/0!' on line 3" in capsys.readouterr().err
