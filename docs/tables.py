"""Rewrites the manual's tables of results from the figures in ``experiments/results``.

    python docs/tables.py

A page asks for a table with ``<!-- table: KIND STUDY ... -->``, and ends it with ``<!-- end -->``.
A kind is a function in `KINDS`.
"""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from jaxdgp.reports import names
from jaxdgp.reports.papers import claims
from jaxdgp.reports.papers.claims_section import marks_table, verdict_table
from jaxdgp.reports.papers.published import Setting, load_published, published_table
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.tables import Cell, Table, to_markdown
from jaxdgp.reports.study import tables as study_tables
from jaxdgp.reports.study import target_tables
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, HOLDOUT, Metric, leakage, on_split
from jaxdgp.results.rows import MEAN_TARGET, ComparisonRow, read_results, read_rows, read_summary
from jaxdgp.storage import files

DOCS = Path(__file__).parent
RESULTS = DOCS.parent / "experiments" / "results"
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_OUTCOMES = (
    *("child-XrayReport", "sachs-Akt", "alarm-BP", "water-CKNI_12_45"),
    *("child-ChestXray", "sachs-Mek", "alarm-HR", "water-CKNI_12_30"),
)


@functools.cache
def _means(study: str) -> Means:
    path = RESULTS / study / "results.csv"
    rows = read_results(path) if path.exists() else []
    return Means.of_rows(read_summary(RESULTS / study / "summary.csv"), rows)


def _setting(study: str) -> Setting:
    rows = read_summary(RESULTS / study / "summary.csv")
    in_turn = any(row.target == MEAN_TARGET for row in rows)
    (found,) = (
        each
        for each in load_published()["settings"]
        if (each["dataset"], "in_turn" in each["domains"]) == (rows[0].dataset, in_turn)
    )
    return found


def _markdown(table: Table) -> str:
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
    return _markdown(Table("", "", ["Method", *columns.values()], rows))


def command(*studies: str) -> str:
    sources = (files.read_json(files.as_path(RESULTS / s / "source.json")) for s in studies)
    lines = []
    for source in sources:
        lines.append("")
        for word in source["command"].split():
            if len(lines[-1]) + len(word) > 94:
                lines[-1:] = [f"{lines[-1]}\\", "    "]
            lines[-1] += f"{word} "
    return "\n".join(["```bash", *map(str.rstrip, lines), "```\n"])


def summary(study: str) -> str:
    return _markdown(study_tables.summary(_means(study).headline))


def published(study: str) -> str:
    return _markdown(published_table(_means(study), _setting(study)))


def verdicts(study: str) -> str:
    return _markdown(verdict_table(claims.judge(claims.contenders(_means(study)))))


def marks(study: str) -> str:
    return _markdown(marks_table(claims.contenders(_means(study)), _setting(study)))


def left_out(*studies: str) -> str:
    tables = [target_tables.left_out(_means(study)) for study in studies]
    rows = [[cell.value for cell in row] for table in tables for row in table.cells]
    header = [name.removeprefix("Target ") for name in tables[0].header]
    return _markdown(Table("", "", header, rows))


def attacked(study: str) -> str:
    columns = {HOLDOUT: "Source holdout", ACCURACY: "Target", on_split("ood", "auc"): "Target, AUC"}
    columns |= {leakage(name): f"Attack, {name}" for name in names.CONTRASTS}
    return _columns(_means(study), columns, intervals=False)


def private(study: str) -> str:
    columns = {ACCURACY: "Target accuracy"}
    columns |= {leakage(name): f"Attack, {name}" for name in names.CONTRASTS}
    return _columns(_means(study), columns)


_FLEET = {
    ACCURACY: "Target accuracy",
    leakage("iid", "loss", "auc"): "AUC: loss",
    leakage("iid", "lira", "auc"): "AUC: LiRA",
    leakage("iid", "loss", "tpr@0.01"): "Found at 1%: loss",
    leakage("iid", "best", "tpr@0.01"): "Found at 1%: best attack",
}


def fleet(study: str) -> str:
    return _columns(_means(study), _FLEET)


def against_erm(study: str) -> str:
    rows = read_rows(RESULTS / study / "comparisons.csv", ComparisonRow)
    found = {(row.method, row.metric): row for row in rows if row.other == "erm"}

    def show(row: ComparisonRow) -> str:
        mean, low, high = (f"{100 * x:+.1f}" for x in (row.difference, row.ci_low, row.ci_high))
        return f"**{row.verdict}**: {mean} [{low}, {high}]".replace("-", "\N{MINUS SIGN}")

    labels = {key.method: label for key, label in names.labels(_means(study)).items()}
    lines = [
        [label, *(show(found[method, str(metric)]) for metric in _FLEET)]
        for method, label in labels.items()
        if method != "erm"
    ]
    return _markdown(Table("", "", ["Minus ERM", *_FLEET.values()], lines)).replace("\\*", "*")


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
    return _markdown(Table("", "", ["60,000 rows", *columns], rows))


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
        *(command, summary, published, verdicts, marks),
        *(left_out, attacked, private, fleet, against_erm, networks),
    )
}


def rewritten(page: Path) -> str:
    def fill(block: re.Match[str]) -> str:
        kind, *studies = block[2].split()
        return block[1] + KINDS[kind](*studies) + block[3]

    return _BLOCK.sub(fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(rewritten(page), encoding="utf-8")
