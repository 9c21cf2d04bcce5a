"""Published results beside a study's own. The numbers and their sources are in published.json."""

import functools
import importlib.resources
import json
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.config.given import flatten
from jaxdgp.reports import names, provenance
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import error_cell
from jaxdgp.reports.render.page import Bullets, Details, Notice, Section
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, Metric
from jaxdgp.results.rows import MEAN_TARGET
from jaxdgp.results.study import StudyResults, StudyRun

Setting = Mapping[str, Any]


@functools.cache
def load_published() -> dict[str, Any]:
    data = importlib.resources.files("jaxdgp.reports.papers") / "published.json"
    return json.loads(data.read_bytes())


def setting_of(study: StudyResults) -> tuple[Setting, list[StudyRun]] | None:
    """The published setting with this study's dataset and domains, and the runs that match it."""
    for setting in load_published()["settings"]:
        runs = [
            run
            for run in study.selected
            if _key(run.candidate) in setting["methods"] and _fits(setting, run)
        ]
        if runs:
            return setting, runs
    return None


def _key(candidate: Candidate) -> str:
    return f"{candidate.method}:{candidate.setting}".removesuffix(":")


def _fits(setting: Setting, run: StudyRun) -> bool:
    dataset, in_turn = run.dataset, run.plan.target is not None
    own = {role: set(dataset[role]) for role in ("sources", "targets")}
    own = {"in_turn": own["sources"] | own["targets"]} if in_turn else own
    wanted = {role: set(domains) for role, domains in setting["domains"].items()}
    return dataset["name"] == setting["dataset"] and (own == wanted or not (wanted or in_turn))


def published_rows(
    study: StudyResults, targets: Sequence[str | None]
) -> tuple[list[list[str | Cell]], str]:
    """Published rows of accuracy on ``targets`` (None is their mean), and what to say of them.

    There are none unless every run of the study follows the published protocol.
    """
    for setting in load_published()["settings"]:
        columns = {c.get("target"): c for c in setting["values"] if c["metric"] == ACCURACY}
        if columns and all(_fits(setting, run) for run in study.selected):
            break
    else:
        return [], ""
    differences = _differences(setting, study.selected, study.means.fleet)
    if differences or study.is_oracle:
        cause = differences or "trials are selected on the targets here"
        return [], f"Published rows are left out, since the protocol differs: {cause}."
    # A study with fixed targets has one published figure: for its only target, or their mean.
    shown = [columns.get(MEAN_TARGET if name is None else name) for name in targets]
    shown[-1] = shown[-1] or columns.get(None)

    def show(column: Setting | None, index: int) -> Cell:
        value, error = ((column or {}).get(key) for key in ("row", "errors"))
        return error_cell(value and value[index], error and error[index])

    rows: list[list[str | Cell]] = [
        [f"{_title(setting, key)}, published", *(show(column, index) for column in shown)]
        for index, key in enumerate(setting["methods"])
    ]
    sources = {load_published()["sources"][column["source"]]: None for column in shown if column}
    remark = load_published()["differences"].get(setting.get("differences"), "")
    return rows, f"Published rows: {'; '.join(sources)}. {remark}"


def _title(setting: Setting, key: str) -> str:
    return setting.get("titles", {}).get(key) or names.with_detail(*key.split(":"))


def published_section(study: StudyResults) -> Section | None:
    if (found := setting_of(study)) is None:
        return None
    setting, runs = found
    if "differences" in setting:
        return None  # A leaderboard stands in the paper's table, and only if it compares.
    by_source: dict[str, list[str]] = {}
    for column in setting["values"]:
        by_source.setdefault(column["source"], []).append(column["title"])
    sources = load_published()["sources"]
    credits = [
        f"{'; '.join(titles) if len(by_source) > 1 else 'All values'}: {sources[source]}"
        for source, titles in by_source.items()
    ]
    differences = _differences(setting, runs, study.means.fleet)
    table = published_table(study.means, setting, differences)
    warning = Notice(
        "This is not the published setting.",
        "The dataset and the domains are the same. The caption lists what differs.",
        "note",
    )
    blocks = [table, setting.get("remark"), Details("Sources", [Bullets(credits)])]
    return Section("Published results", [warning if differences else None, *blocks])


def published_table(means: Means, setting: Setting, differences: str = "") -> ReportTable:
    rows: list[Sequence[str | Cell]] = []
    for index, key in enumerate(setting["methods"]):
        if candidates := [each for each in means.candidates if _key(each) == key]:
            cells = (_compare(means, candidates, column, index) for column in setting["values"])
            rows.append([names.with_detail(candidates[0].method, candidates[0].setting), *cells])
    return ReportTable(
        "published",
        "Our mean, and in small type the published value and ours minus it. Accuracies in percent."
        + (f" Not like for like: {differences}." if differences else ""),
        ["Method", *(column["title"] for column in setting["values"])],
        rows,
    )


def _compare(means: Means, candidates: Sequence[Candidate], column: Setting, index: int) -> Cell:
    metric, theirs = Metric(column["metric"]), column["row"][index]
    fitting = [key for key in candidates if key.target == column.get("target", key.target)]
    estimate = means.get(fitting[0], metric) if fitting else None
    if estimate is None:
        return Cell(text.MISSING, f"({text.number(theirs)})")
    # Rounded first, so that the three printed numbers agree.
    ours = round(estimate.value * (100 if metric.is_fraction else 1), 1)
    difference = text.number(ours - theirs, signed=True)
    return Cell(text.number(ours), f"({text.number(theirs)}, {difference})")


def _differences(setting: Setting, runs: Sequence[StudyRun], fleet: bool) -> str:
    configs = [flatten(run.config) for run in runs]
    found = ["a fleet's models train on half of the training and test examples"] if fleet else []
    for key, wanted in setting["config"].items():
        others = {
            provenance.show_value(key, config.get(key)).strip('"'): None
            for config in configs
            if config.get(key) != wanted
        }
        if others:
            found.append(f"`{key}` is {' or '.join(list(others)[:3])} here and {wanted} there")
    return "; ".join(found)
