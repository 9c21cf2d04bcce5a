"""``snapshots`` and ``budgets``: a method's path, and its best point within a limit."""

import csv

import numpy as np
import pytest

import jaxdgp
from jaxdgp.errors import InputError
from jaxdgp.reports.render import figures
from jaxdgp.results.frontier import within_budget
from jaxdgp.results.metrics import Metric
from jaxdgp.results.study import StudyResults
from jaxdgp.storage.tables import write_columns

FOUND = "mi/iid/best/tpr@0.01"


def write_sites(poison=False):
    rng = np.random.default_rng(0)
    inputs, domains = rng.normal(size=(12, 900)).round(3), np.resize(list("abc"), 900)
    labels = (inputs[0] + rng.normal(size=900) > 0).astype(int)
    inputs[:, domains == "c"] *= -1.5 if poison else 1
    columns = {f"x{index}": each for index, each in enumerate(inputs)}
    write_columns("sites.csv", columns | {"label": labels, "domain": domains})


def study(steps=256, **keys):
    shared = {"data.path": "sites.csv", "data.targets": "c", "attacks.steps": 0}
    shared |= {"train.steps": steps, "train.keep": "last", "optim.learning_rate": 0.01}
    keys = {"methods": ("erm",), "fleet": 6, "snapshots": 3, "budgets": (0.035, 0.9), **keys}
    return jaxdgp.get_study_config("custom", {f"run.{k}": v for k, v in shared.items()} | keys)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("paths"))
        patch.setattr(figures, "_save", lambda *_: b"")
        write_sites()
        jaxdgp.run_study(study(snapshots=0), "study")
        assert not (folder / "study" / "frontier.csv").exists()
        jaxdgp.run_study(study(), "study")
        yield folder / "study"


def frontier(folder):
    with open(folder / "frontier.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    ends = ("mean", "ci_low", "ci_high")
    return {(int(r["step"]), r["metric"]): [float(r[end]) for end in ends] for r in rows}


def test_a_snapshots_figures_are_those_of_a_fleet_that_stops_there(made):
    path = frontier(made)
    assert {step for step, _ in path} == {4, 16, 64}
    stopped = {row.metric: row for row in jaxdgp.run_study(study(64, snapshots=0), "stopped")}
    for metric in ("accuracy/val", "accuracy/ood", FOUND, "mi/iid/best/auc"):
        row = stopped[metric]
        assert path[64, metric] == pytest.approx([row.mean, row.ci_low, row.ci_high], abs=1e-6)
    assert path[64, "mi/iid/best/auc"][0] > 0.52


def test_poisoning_the_target_changes_no_pick(made):
    write_sites(poison=True)
    jaxdgp.run_study(study(), "poisoned")
    write_sites()
    folders = made, made.parent / "poisoned"
    clean, poisoned = (StudyResults(folder).means for folder in folders)
    assert len(clean.picks) == 2
    assert clean.picks == poisoned.picks
    one, other = map(frontier, folders)
    assert [one[step, FOUND] for step in (4, 16, 64)] == [other[s, FOUND] for s in (4, 16, 64)]
    (key,), metric = clean.candidates, Metric("accuracy/ood@0.9")
    assert clean.value(key, metric) > poisoned.value(key, metric) + 0.2
    assert "With at most 3.5% found" in (made / "tables" / "budgets.md").read_text()


def point(part, **values):
    names = {"val": "accuracy/val", "ood": "accuracy/ood", "found": FOUND}
    names |= {"step": "train/step", "penalty": "train/has_penalty"}
    return {Metric(names[name], part): value for name, value in values.items()}


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(0.012, None), (0.02, ("short", "2")), (0.035, ("short", "2")), (0.05, ("long", ""))],
)
def test_the_pick_by_hand(budget, expected):
    short = point("1", step=5, penalty=0, val=0.95, ood=0.9, found=0.01)
    short |= point("2", step=10, penalty=1, val=0.8, ood=0.5, found=0.015)
    short |= point("", val=0.7, ood=0.99, found=0.03)
    long = point("", val=0.9, ood=0.6, found=0.05)
    assert within_budget({"short": short, "long": long}, budget) == expected


@pytest.mark.parametrize(
    ("keys", "message"), [({"fleet": 0}, "fleet=16"), ({"budgets": (2.0,)}, "2% is 0.02")]
)
def test_what_cannot_work_is_refused(made, keys, message):
    with pytest.raises(InputError, match=message):
        jaxdgp.run_study(study(**keys), "refused")
