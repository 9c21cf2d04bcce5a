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
from jaxdgp.reports.papers.published import Setting, load_published, published_table
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.tables import Cell, ReportTable, to_markdown
from jaxdgp.reports.study import target_tables
from jaxdgp.results.frontier import budget_metrics
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    FOUND,
    HOLDOUT,
    LOGIT_ACCURACY,
    RANK,
    Metric,
    inference,
    leakage,
)
from jaxdgp.results.rows import MEAN_TARGET, read_summary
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
def _means(study: str) -> Means:
    return Means.of_rows(read_summary(RESULTS / study / "summary.csv"))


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


def _columns(means: Means, columns: Mapping[Metric, str]) -> str:
    rows = [
        [label, *(flagged_cell(means.estimates[key], metric) for metric in columns)]
        for key, label in names.labels(means).items()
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


def published(study: str) -> str:
    return _markdown(published_table(_means(study), _setting(study)))


def _kept(study: str, table: str) -> str:
    """A table of a fleet's report, which needs every model's results. Without its caption."""
    return (RESULTS / study / f"{table}.md").read_text(encoding="utf-8").partition("\n\n")[2]


def fleet_verdicts(study: str) -> str:
    return _kept(study, "claims")


def fleet_marks(study: str) -> str:
    return _kept(study, "marks")


def left_out(study: str) -> str:
    table = target_tables.left_out(_means(study))
    header = (name.removeprefix("Target ") for name in table.header)
    return _table(header, ([cell.value for cell in row] for row in table.cells))


def contrasts(study: str) -> str:
    papers = claims.contenders(_means(study))
    assert papers is not None
    return _columns(papers, {RANK: "Mean rank"} | _ATTACKS)


def private(study: str) -> str:
    return _columns(_means(study), {ACCURACY: "Target accuracy"} | _ATTACKS)


_ROUNDED, _CANARIES = leakage("iid", "best_rounded", "tpr@0.01"), leakage("canary", "best", "auc")
_VIEWS, _WEIGHTS = (leakage("iid", f"best_{name}", "tpr@0.01") for name in ("views", "weights"))
_FLEET = {ACCURACY: "Accuracy", FOUND: "Found", _ROUNDED: "Found, rounded"}
_FLEET |= {leakage("iid", "best", "auc"): "AUC", _CANARIES: "Canaries' AUC"}
_SIGNS = {"higher": "\N{BLACK UP-POINTING TRIANGLE}", "lower": "\N{WHITE DOWN-POINTING TRIANGLE}"}
_SIGNS |= {"same": "=", "open": "?"}
_DATA = {
    "pacs": "PACS",
    "diabetes": "Diabetes",
    "rotated": "Rotated MNIST",
    "fashion": "Fashion-MNIST",
}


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


def against_erm(study: str) -> str:
    means, found = _means(study).headline, _against_erm(study)
    metrics = [each for each in _FLEET if each in means.metrics]

    def show(row: pd.Series) -> str:
        span = _span(100 * row[["difference", "ci_low", "ci_high"]], 1)
        return f"{row['verdict_corrected']}: {span}"

    rows = (
        [label, *(show(found.loc[key.method, each.name]) for each in metrics)]
        for key, label in names.labels(means).items()
        if key.method != "erm"
    )
    return _table(["Minus ERM", *(_FLEET[each] for each in metrics)], rows)


def answer(study: str) -> str:
    """Each method's mean, and its corrected verdict against ERM as a sign."""
    means, verdicts = _means(study).headline, _against_erm(study)["verdict_corrected"]
    columns = {ACCURACY: "Accuracy", FOUND: "Found"}
    columns |= {m: f"Accuracy within {at:.0%}" for m, at in budget_metrics((0.02, 0.05)).items()}
    columns |= {_VIEWS: "Found, with views", _WEIGHTS: "Found, with the weights"}
    columns = {metric: title for metric, title in columns.items() if metric in means.metrics}

    def show(key: Candidate, metric: Metric) -> str:
        if means.get(key, metric) is None:
            return text.MISSING
        sign = _SIGNS.get(verdicts.get((key.method, metric.name)), "")
        return f"{100 * means.value(key, metric):.1f} {sign}".strip()

    rows = ([names.method(k.method), *(show(k, m) for m in columns)] for k in means.candidates)
    return _table(["Method", *columns.values()], rows)


def path(study: str, method: str) -> str:
    """A method's snapshots."""
    found = pd.read_csv(RESULTS / study / "frontier.csv")
    means = found[found["method"] == method].pivot(index="metric", columns="step", values="mean")
    titles = {"accuracy/val": "source validation", ACCURACY.name: "accuracy", FOUND.name: "found"}
    rows = (
        [f"{names.method(method)}: {title}", *(f"{100 * x:.1f}" for x in means.loc[metric])]
        for metric, title in titles.items()
    )
    return _table(["Step", *map(str, means.columns)], rows)


def correlations(*studies: str) -> str:
    rows, leaks = [], [FOUND.name, _VIEWS.name]
    for study in studies:
        found = pd.read_csv(RESULTS / study / "correlations.csv", index_col=["metric", "leakage"])
        for metric, title in {ACCURACY: "accuracy", RANK: "mean rank"}.items():
            if metric.name in found.index:
                own = found.loc[metric.name]
                spans = {leak: _span(row.iloc[:3], 2) for leak, row in own.iterrows()}
                cells = (spans.get(leak, text.MISSING) for leak in leaks)
                rows.append([f"{_data(study)}: {title}", str(own["methods"].iloc[0]), *cells])
    return _table(["Correlation of", "Methods", "With found", "With found by views"], rows)


def agreement(study: str) -> str:
    """The rank correlation over methods of the paper's other two attacks with its loss attack."""
    found = pd.read_csv(RESULTS / study / "correlations.csv", index_col="metric")
    rows = (
        [attack, *(_span(found.loc[leakage(c, attack).name].iloc[1:4], 2) for c in names.CONTRASTS)]
        for attack in ("entropy", "classifier")
    )
    return _table(["Rank correlation with the loss attack", *names.CONTRASTS], rows)


def settled(*studies: str) -> str:
    """Of the comparisons with ERM, each target apart, those whose verdict is not open."""
    rows = []
    for study, metric in itertools.product(studies, (ACCURACY, FOUND)):
        found = pd.read_csv(RESULTS / study / "comparisons.csv", dtype={"target": str})
        found = found[(found["target"] != MEAN_TARGET) & (found["metric"] == metric.name)]
        own = found[["verdict", "verdict_corrected"]] != "open"
        shares = (f"{share:.0%}" for share in own.mean())
        rows.append([f"{_data(study)}: {_FLEET[metric].lower()}", str(len(own)), *shares])
    return _table(["Settled", "Comparisons", "Uncorrected", "Corrected"], rows)


def tuned(study: str) -> str:
    found = pd.read_csv(RESULTS / study / "tuned.csv", dtype=str)
    values = found.pivot_table("value", ["method", "key"], "target", "first", "default")
    rows = (
        [f"{names.method(m)}: {key.partition('.')[2].replace('_', ' ')}", *own]
        for (m, key), own in values.iterrows()
    )
    return _table(["Selected for the target", *values.columns], rows)


def xrays(study: str) -> str:
    """Our means for the paper's methods, and in brackets its own, from other hospitals."""
    (paper,) = (each for each in load_published()["settings"] if each["dataset"] == "chest_xray")
    theirs = {
        (method, column["metric"]): f" ({value})"
        for column in paper["values"]
        for method, value in zip(paper["methods"], column["row"], strict=True)
    }
    means = _means(study)
    columns = {ACCURACY: "Target accuracy", **_ATTACKS, FOUND: "Found", RANK: "Mean rank"}
    columns[inference("domain", LOGIT_ACCURACY)] = "Domain inference"
    columns = {metric: title for metric, title in columns.items() if metric in means.metrics}

    def show(key: Candidate, metric: Metric) -> str:
        ours = flagged_cell(means.estimates[key], metric).value
        return ours + theirs.get((key.method, metric.name), "")

    keys = (key for key in means.candidates if key.method in paper["methods"])
    rows = ([names.method(key.method), *(show(key, m) for m in columns)] for key in keys)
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
        *(command, published, left_out, private, networks),
        *(contrasts, fleet_verdicts, fleet_marks, against_erm, tuned),
        *(answer, path, correlations, agreement, settled, xrays),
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
