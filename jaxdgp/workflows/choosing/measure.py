"""Reads the candidates' figures from the two studies, and picks one."""

import dataclasses

from jaxdgp import registry
from jaxdgp.errors import RunFailed
from jaxdgp.results import means
from jaxdgp.results.choice import ATTACKERS, YARDSTICK, ChoiceResults, Measured
from jaxdgp.results.metrics import EPSILON, FOUND, NAMED, WRONGLY_NAMED, Metric, leakage
from jaxdgp.results.rows import MEAN_TARGET
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.study import StudyResults, StudyRun
from jaxdgp.types import TARGET_SPLITS, TEST, TRAIN
from jaxdgp.workflows.choosing.candidates import ChoicePlan, PlannedCandidate
from jaxdgp.workflows.choosing.left_out import by_group, reliability
from jaxdgp.workflows.choosing.rule import pick

_OF_FLEETS = [leakage("iid", name, each) for name in ATTACKERS for each in (FOUND.statistic, "auc")]


def decide(
    plan: ChoicePlan, sites: StudyResults, fleets: StudyResults, limit: float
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
    counts = fleets.selected[0].dataset["counts"].values()
    pool = sum(each.get(split, 0) for each in counts for split in (TRAIN, TEST))
    scored = {run.plan.target: _scored_rows(run) for run in runs}
    choice = ChoiceResults(
        title=data["title"],
        label=runs[0].config["data"]["label"],
        class_names=data["class_names"],
        family=plan.family,
        limit=limit,
        sites={site: scored[site] for site in plan.sites.scored},
        seeds=len(runs) // len(plan.sites.scored),
        fleet=plan.fleet,
        fleet_rows=pool // 2,
        candidates=measured,
        left_out=left_out,
        every_site=plan.sites.every if plan.sites.unscored else (),
        unscored=plan.sites.unscored,
    )
    choice = pick(choice, lambda a, b: sites.means.compare(keys[a], keys[b], Metric(choice.metric)))
    if choice.chosen is None:
        return choice
    runs, fleet = stand_ins(sites, choice), _fleet_means(fleets, *keys[choice.chosen][:2])
    groups = by_group(runs)
    for group, own in groups.items():
        own |= {m: fleet[at] for m in (NAMED, WRONGLY_NAMED) if (at := Metric(m, group)) in fleet}
    return dataclasses.replace(choice, reliability=reliability(runs, choice.seeds), groups=groups)


def stand_ins(sites: StudyResults, choice: ChoiceResults) -> list[StudyRun]:
    """The chosen candidate's runs, each without one site."""
    chosen = choice[choice.chosen]
    return sites.runs_of(means.Candidate(chosen.method, chosen.setting, MEAN_TARGET))


def _fleet_means(fleets: StudyResults, method: str, setting: str) -> dict[Metric, Estimate]:
    estimates = fleets.means.estimates.items()
    return next(own for key, own in estimates if (key.method, key.setting) == (method, setting))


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
    fleet = _fleet_means(fleets, *own)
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
        baseline=EPSILON not in fleet
        and hasattr(registry.load("method", candidate.method), "model"),
        values=values
        | {str(each): fleet[each] for each in (*_OF_FLEETS, EPSILON) if each in fleet},
        few_records=bool(flag and flag.value),
    )


def _scored_rows(run: StudyRun) -> int:
    counts = run.dataset["counts"][run.plan.target]
    return sum(counts.get(split, 0) for split in TARGET_SPLITS[run.dataset["target_objects"]])
