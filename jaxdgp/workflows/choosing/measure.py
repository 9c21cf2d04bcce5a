"""Reads the candidates' figures from the two studies, and picks one."""

import dataclasses

import numpy as np
from scipy import special

from jaxdgp import registry
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.results import means
from jaxdgp.results.choice import YARDSTICK, ChoiceResults, Measured
from jaxdgp.results.metrics import EPSILON, FOUND, Metric, leakage
from jaxdgp.results.rows import MEAN_TARGET
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults, StudyRun
from jaxdgp.types import TARGET_SPLITS, TEST, TRAIN
from jaxdgp.workflows.choosing.candidates import ChoicePlan, PlannedCandidate
from jaxdgp.workflows.choosing.rule import pick

_OF_FLEETS = (FOUND, leakage("iid", "best", "auc"), EPSILON)
_BINS, _LEAST_IN_A_BIN = 5, 10


def decide(
    plan: ChoicePlan, sites: StudyResults, fleets: StudyResults, limit: float | None, family: str
) -> ChoiceResults:
    """The choice, all but the exported model's inputs."""
    left_out, measured = dict(plan.left_out), []
    for candidate in plan.candidates:
        if fault := _fault(candidate, sites) or _fault(candidate, fleets):
            left_out[candidate.name] = fault
        else:
            measured.append(_measured(candidate, sites, fleets))
    if all(each.method == YARDSTICK for each in measured):
        lines = "".join(f"\n  {name}: {why}" for name, why in left_out.items())
        raise RunFailed(f"No candidate could be measured.{lines}")
    keys = {c.name: means.Candidate(c.method, c.setting, MEAN_TARGET) for c in measured}
    runs = sites.runs_of(keys[measured[0].name])
    data = runs[0].dataset
    pool = sum(each.get(split, 0) for each in data["counts"].values() for split in (TRAIN, TEST))
    scored = {run.plan.target: _scored_rows(run) for run in runs}
    choice = ChoiceResults(
        title=data["title"],
        label=runs[0].config["data"]["label"],
        class_names=data["class_names"],
        family=family,
        limit=limit,
        sites={site: scored[site] for site in plan.sites},
        seeds=len(runs) // len(plan.sites),
        fleet=plan.fleet,
        fleet_rows=pool // 2,
        candidates=measured,
        left_out=left_out,
    )
    choice = pick(choice, lambda a, b: sites.means.compare(keys[a], keys[b], Metric(choice.metric)))
    if choice.chosen is None:
        return choice
    reliability = _reliability(sites.runs_of(keys[choice.chosen]), choice.seeds)
    return dataclasses.replace(choice, reliability=reliability)


def _fault(candidate: PlannedCandidate, study: StudyResults) -> str:
    """Why a candidate's figures are not whole, if they are not."""
    own = (candidate.short_method, candidate.setting)
    names = {run.name for run in study.record.runs if (run.method, run.setting) == own}
    faults = (row.error or row.status for row in study.unfinished if row.run in names)
    return next((f"One of its runs did not finish: {fault}" for fault in faults), "")


def _measured(candidate: PlannedCandidate, sites: StudyResults, fleets: StudyResults) -> Measured:
    own = (candidate.short_method, candidate.setting)
    values: dict[str, Estimate] = {}
    for key, estimates in sorted(
        sites.means.estimates.items(), key=lambda item: item[0] != item[0].over_targets
    ):
        if (key.method, key.setting) == own:
            overall = key == key.over_targets
            splits = ("ood", "ood_worst", "holdout") if overall else ("ood",)
            values |= {
                str(metric) if overall else f"{metric}/{key.target}": estimate
                for metric, estimate in estimates.items()
                if metric.split_name in splits and not metric.domain and not metric.slice
            }
    (fleet,) = (v for k, v in fleets.means.estimates.items() if (k.method, k.setting) == own)
    if FOUND not in fleet:
        raise RunFailed(
            f"The data has too few records to measure leakage. {fleets.folder / 'report.html'} "
            "says what is missing."
        )
    flag = fleet.get(FOUND.flag) if FOUND.flag else None
    return Measured(
        name=candidate.name,
        method=candidate.short_method,
        setting=candidate.setting,
        baseline=hasattr(registry.load("method", candidate.method), "model"),
        values=values | {str(metric): fleet[metric] for metric in _OF_FLEETS if metric in fleet},
        few_records=bool(flag and flag.value),
    )


def _scored_rows(run: StudyRun) -> int:
    counts = run.dataset["counts"][run.plan.target]
    return sum(counts.get(split, 0) for split in TARGET_SPLITS[run.dataset["target_objects"]])


def _reliability(runs: list[StudyRun], seeds: int) -> list[list[float]]:
    """For ranges of the stated chance: its mean, the share that came true, and the rows.

    With two classes the chance is that of the second; with more, that of the class predicted.
    """
    stated, true = [], []
    for run in runs:
        found = read_predictions(run.folder / "predictions.npz")
        assert found.splits is not None
        counted = np.isin(found.splits, TARGET_SPLITS[run.dataset["target_objects"]])
        rows = counted & (found.domains == run.plan.target)
        chances = special.softmax(found.logits[rows].astype(np.float64), axis=1)
        named = np.ones(len(chances), int) if chances.shape[1] == 2 else chances.argmax(1)
        stated.append(chances[np.arange(len(named)), named])
        true.append(found.labels[rows] == named)
    chance, came = np.concatenate(stated), np.concatenate(true)
    bins = np.minimum(chance * _BINS, _BINS - 1).astype(int)
    return [
        [float(chance[own].mean()), float(came[own].mean()), int(own.sum()) // seeds]
        for own in (bins == index for index in range(_BINS))
        if own.sum() >= _LEAST_IN_A_BIN * seeds
    ]
