"""Rewrites the manual's tables of results from the figures in ``experiments/results``.

    python docs/tables.py

A page asks for a table with ``<!-- table: KIND STUDY ... -->``, and ends it with ``<!-- end -->``.
A kind is a function in `KINDS`.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from jaxdgp.reports import names
from jaxdgp.reports.papers import claims
from jaxdgp.reports.papers.claims_section import verdict_table
from jaxdgp.reports.papers.published import Setting, load_published, published_table
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.tables import Cell, ReportTable, to_markdown
from jaxdgp.reports.study import tables as study_tables
from jaxdgp.reports.study import target_tables
from jaxdgp.results.frontier import budget_metrics
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    HOLDOUT,
    LOGIT_ACCURACY,
    RANK,
    Metric,
    inference,
    leakage,
    on_split,
)
from jaxdgp.results.rows import MEAN_TARGET, read_results, read_summary
from jaxdgp.storage import files

DOCS = Path(__file__).parent
RESULTS = DOCS.parent / "experiments" / "results"
PAGES = (*sorted(DOCS.glob("*.md")), RESULTS / "README.md")
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_ATTACKS = {leakage(name): f"Attack, {name}" for name in names.CONTRASTS}
_OUTCOMES = (
    *("child-XrayReport", "sachs-Akt", "alarm-BP", "water-CKNI_12_45"),
    *("child-ChestXray", "sachs-Mek", "alarm-HR", "water-CKNI_12_30"),
)


@functools.cache
def _means(*studies: str) -> Means:
    """Several studies must differ only in their methods."""
    means = [row for study in studies for row in read_summary(RESULTS / study / "summary.csv")]
    paths = (path for study in studies for path in (RESULTS / study).glob("results.csv"))
    return Means.of_rows(means, [row for path in paths for row in read_results(path)])


def _setting(study: str) -> Setting:
    rows = read_summary(RESULTS / study / "summary.csv")
    in_turn = any(row.target == MEAN_TARGET for row in rows)
    (found,) = (
        each
        for each in load_published()["settings"]
        if (each["dataset"], "in_turn" in each["domains"]) == (rows[0].dataset, in_turn)
    )
    return found


def _markdown(table: ReportTable) -> str:
    """Without the caption: the page says it better."""
    return to_markdown(table).partition("\n\n")[2].replace("\\[", "[").replace("\\]", "]")


def _columns(means: Means, columns: Mapping[Metric, str], intervals: bool = True) -> str:
    def show(candidate: Candidate, metric: Metric) -> Cell:
        shown = flagged_cell(means.estimates[candidate], metric)
        return shown if intervals else Cell(shown.value)

    rows = [
        [names.labels(means)[key], *(show(key, metric) for metric in columns)]
        for key in means.candidates
    ]
    return _markdown(ReportTable("", "", ["Method", *columns.values()], rows))


def command(*studies: str) -> str:
    sources = (files.read_json(files.as_path(RESULTS / s / "source.json")) for s in studies)
    lines = []
    for line in (line for source in sources for line in source["command"].splitlines()):
        lines.append("")
        for word in line.split():
            if len(lines[-1]) + len(word) > 94:
                lines[-1:] = [f"{lines[-1]}\\", "    "]
            lines[-1] += f"{word} "
    return "\n".join(["```bash", *map(str.rstrip, lines), "```\n"])


def summary(*studies: str) -> str:
    return _markdown(study_tables.summary(_means(*studies).headline))


def published(*studies: str) -> str:
    return _markdown(published_table(_means(*studies), _setting(studies[0])))


def verdicts(study: str) -> str:
    return _markdown(verdict_table(claims.judge(_means(study))))


def _kept(study: str, table: str) -> str:
    """A table of a fleet's report, which needs every model's results. Without its caption."""
    return (RESULTS / study / f"{table}.md").read_text(encoding="utf-8").partition("\n\n")[2]


def fleet_verdicts(study: str) -> str:
    return _kept(study, "claims")


def fleet_marks(study: str) -> str:
    return _kept(study, "marks")


def left_out(*studies: str) -> str:
    tables = [target_tables.left_out(_means(study)) for study in studies]
    rows = [[cell.value for cell in row] for table in tables for row in table.cells]
    header = [name.removeprefix("Target ") for name in tables[0].header]
    return _markdown(ReportTable("", "", header, rows))


def attacked(study: str) -> str:
    columns = {HOLDOUT: "Source holdout", ACCURACY: "Target", on_split("ood", "auc"): "Target, AUC"}
    return _columns(_means(study), columns | _ATTACKS, intervals=False)


def contrasts(study: str) -> str:
    papers = claims.contenders(_means(study))
    assert papers is not None
    return _columns(papers, {RANK: "Mean rank"} | _ATTACKS)


def private(study: str) -> str:
    return _columns(_means(study), {ACCURACY: "Target accuracy"} | _ATTACKS)


def ablation(study: str) -> str:
    """Our means, and in brackets those of the study's ``published.csv``."""
    means, path = _means(study), RESULTS / study / "published.csv"
    rows = pd.read_csv(path, keep_default_na=False).itertuples() if path.exists() else ()
    theirs = {(row.method, row.variant, row.metric): f" ({row.value})" for row in rows}
    columns = {ACCURACY: "Target accuracy", RANK: "Mean rank"}
    columns |= {leakage("ood", "classifier"): "Classifier attack, ood"} if theirs else {}
    columns |= {leakage(name): _ATTACKS[leakage(name)] for name in ("ood", "iid")}

    def show(key: Candidate, metric: Metric) -> str:
        ours = flagged_cell(means.estimates[key], metric).value
        return ours + theirs.get((key.method, key.variant, metric.name), "")

    shown = (
        [label, *(show(key, m) for m in columns)] for key, label in names.labels(means).items()
    )
    return _table(["Method", *columns.values()], shown)


_FOUND = leakage("iid", "best", "tpr@0.01")
_ROUNDED, _CANARIES = leakage("iid", "best_rounded", "tpr@0.01"), leakage("canary", "best", "auc")
_WEIGHTS = leakage("iid", "best_weights", "tpr@0.01")
_FLEET = {ACCURACY: "Accuracy", _FOUND: "Found", _ROUNDED: "Found, rounded"}
_FLEET |= {leakage("iid", "best", "auc"): "AUC", _CANARIES: "Canaries' AUC"}
_SIGNS = {"higher": "\N{BLACK UP-POINTING TRIANGLE}", "lower": "\N{WHITE DOWN-POINTING TRIANGLE}"}
_SIGNS |= {"same": "=", "open": "?"}
_DATA = {"pacs": "PACS", "diabetes": "Diabetes", "rotated": "Rotated MNIST"}
_DATA |= {"colored": "Coloured digits", "fashion": "Fashion-MNIST"}


def _data(study: str) -> str:
    return _DATA[study.partition("_")[0]]


def _table(header: Iterable[str], rows: Iterable[Sequence[str | Cell]]) -> str:
    return _markdown(ReportTable("", "", list(header), list(rows)))


def _span(values: Iterable[float], digits: int) -> str:
    return "{} [{}, {}]".format(*(text.number(x, digits, signed=True) for x in values))


@functools.cache
def _against_erm(study: str) -> pd.DataFrame:
    """By method and metric. Of several targets, their mean."""
    rows = pd.read_csv(RESULTS / study / "comparisons.csv", dtype={"target": str})
    rows = rows.query("other == 'erm'")
    rows = rows[rows["target"] == _means(study).headline.candidates[0].target]
    return rows.set_index(["method", "metric"]).sort_index()


def fleet(study: str) -> str:
    means = _means(study).headline
    return _columns(means, {key: title for key, title in _FLEET.items() if key in means.metrics})


def against_erm(study: str) -> str:
    means, found = _means(study).headline, _against_erm(study)
    metrics = [each for each in _FLEET if each in means.metrics]

    def show(row: pd.Series) -> str:
        span = _span(100 * row[["difference", "ci_low", "ci_high"]], 1)
        return f"{row.get('verdict_corrected', row['verdict'])}: {span}"

    rows = (
        [label, *(show(found.loc[key.method, each.name]) for each in metrics)]
        for key, label in names.labels(means).items()
        if key.method != "erm"
    )
    return _table(["Minus ERM", *(_FLEET[each] for each in metrics)], rows)


def _signed(study: str, columns: Mapping[Metric, str]) -> str:
    """Each method's mean, and its corrected verdict against ERM as a sign."""
    means, verdicts = _means(study).headline, _against_erm(study)["verdict_corrected"]

    def show(key: Candidate, metric: Metric) -> str:
        if means.get(key, metric) is None:
            return text.MISSING
        sign = _SIGNS.get(verdicts.get((key.method, metric.name)), "")
        return f"{100 * means.value(key, metric):.1f} {sign}".strip()

    rows = ([names.method(k.method), *(show(k, m) for m in columns)] for k in means.candidates)
    return _table(["Method", *columns.values()], rows)


def answer(study: str) -> str:
    limits = {
        m: f"Accuracy within {limit:.0%}" for m, limit in budget_metrics((0.02, 0.05)).items()
    }
    columns = {ACCURACY: "Accuracy", _FOUND: "Found", **limits, _WEIGHTS: "Found, with the weights"}
    return _signed(study, {k: title for k, title in columns.items() if k in _means(study).metrics})


def path(study: str, *methods: str) -> str:
    """Some methods' snapshots, side by side."""
    found = pd.read_csv(RESULTS / study / "frontier.csv", index_col=["method", "metric", "step"])
    titles = {"accuracy/val": "source validation", ACCURACY.name: "accuracy", _FOUND.name: "found"}
    means, steps = (
        found["mean"].sort_index(),
        sorted(set(found.loc[methods[0]].index.get_level_values("step"))),
    )
    rows = (
        [f"{names.method(method)}: {title}", *(f"{100 * x:.1f}" for x in means[method, metric])]
        for method, (metric, title) in itertools.product(methods, titles.items())
    )
    return _table(["Step", *map(str, steps)], rows)


def correlations(*studies: str) -> str:
    rows = []
    for study in studies:
        found = pd.read_csv(RESULTS / study / "correlations.csv", index_col=["metric", "leakage"])
        for metric, title in {ACCURACY: "accuracy", RANK: "mean rank"}.items():
            if metric.name in found.index:
                own = found.loc[metric.name].loc[[_FOUND.name, _ROUNDED.name]]
                spans = (_span(row[:3], 2) for row in own.to_numpy())
                rows.append([f"{_data(study)}: {title}", str(own["methods"].iloc[0]), *spans])
    return _table(["Correlation of", "Methods", "With found", "With found, rounded"], rows)


def settled(study: str) -> str:
    """Of the comparisons with ERM, each target apart, those whose verdict is not open."""
    found = pd.read_csv(RESULTS / study / "comparisons.csv", dtype={"target": str})
    found, rows = found[found["target"] != MEAN_TARGET], []
    for metric in (ACCURACY, _FOUND):
        own = found[found["metric"] == metric.name][["verdict", "verdict_corrected"]] != "open"
        counts = (f"{count} of {len(own)} ({count / len(own):.0%})" for count in own.sum())
        rows.append([_FLEET[metric], *counts])
    return _table(["Settled", "Each verdict alone", "Corrected"], rows)


def tuned(study: str) -> str:
    found = pd.read_csv(RESULTS / study / "tuned.csv", dtype=str)
    values = found.pivot_table("value", ["method", "key"], "target", "first", "default")
    rows = (
        [f"{names.method(m)}: {key.partition('.')[2].replace('_', ' ')}", *own]
        for (m, key), own in values.iterrows()
    )
    return _table(["Selected for the target", *values.columns], rows)


def xrays(study: str) -> str:
    """Our means, and in brackets the paper's for its own hospitals."""
    (paper,) = (each for each in load_published()["settings"] if each["dataset"] == "chest_xray")
    theirs = {
        (method, column["metric"]): f" ({value})"
        for column in paper["values"]
        for method, value in zip(paper["methods"], column["row"], strict=True)
    }
    means = _means(study)
    columns = {ACCURACY: "Target accuracy", **_ATTACKS, _FOUND: "Found", RANK: "Mean rank"}
    columns[inference("domain", LOGIT_ACCURACY)] = "Domain inference"

    def show(key: Candidate, metric: Metric) -> str:
        ours = flagged_cell(means.estimates[key], metric).value
        return ours + theirs.get((key.method, metric.name), "")

    rows = ([label, *(show(key, m) for m in columns)] for key, label in names.labels(means).items())
    return _table(["Method", *columns.values()], rows)


def _by_outcome(study: str, columns: Mapping[str, tuple[str, str, Metric]]) -> str:
    """A column is a method, the end of its variant's name, and a metric."""
    means, rows = _means(study), []
    for outcome in _OUTCOMES:
        variant = "base" if outcome == _OUTCOMES[0] else outcome
        cells = (
            flagged_cell(
                means.estimates.get(Candidate(method, variant + end, "P*"), {}), metric
            ).value
            for method, end, metric in columns.values()
        )
        rows.append([outcome.replace("-", ": "), *cells])
    return _markdown(ReportTable("", "", ["60,000 rows", *columns], rows))


def networks(study: str) -> str:
    attack = leakage("ood", "classifier")
    columns = {
        "Accuracy on P: causal": ("causal", "", HOLDOUT),
        "MLP": ("associational", "", HOLDOUT),
        "On P*: causal": ("causal", "", ACCURACY),
        "true table": ("causal", "-true", ACCURACY),
        "MLP ": ("associational", "", ACCURACY),
        "Attack on P*: causal": ("causal", "", attack),
        "true table ": ("causal", "-true", attack),
        "MLP  ": ("associational", "", attack),
    }
    return _by_outcome(study, columns)


KINDS = {
    each.__name__: each
    for each in (
        *(command, summary, published, verdicts, ablation, left_out, attacked, private),
        *(networks, contrasts, fleet, fleet_verdicts, fleet_marks, against_erm, tuned),
        *(answer, path, correlations, settled, xrays),
    )
}


def rewritten(page: Path) -> str:
    def fill(block: re.Match[str]) -> str:
        kind, *studies = block[2].split()
        return block[1] + KINDS[kind](*studies) + block[3]

    return _BLOCK.sub(fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rewritten(page), encoding="utf-8")
