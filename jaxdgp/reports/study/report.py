"""The report of a study: which sections it has, and in what order."""

import dataclasses
from collections.abc import Sequence

from jaxdgp.reports import names, provenance
from jaxdgp.reports.papers.sections import paper_layout, paper_sections
from jaxdgp.reports.render import text
from jaxdgp.reports.render.exports import write_exports
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import (
    Block,
    Details,
    Section,
    opening,
    write_page,
)
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.shared import sections
from jaxdgp.reports.shared.figures import accuracy_figure
from jaxdgp.reports.shared.leak import headline_leak
from jaxdgp.reports.study import coverage, figures, tables, target_tables
from jaxdgp.reports.study.answer import answer_figure
from jaxdgp.reports.study.budgets import budgets_section
from jaxdgp.reports.study.exposure import exposure_section
from jaxdgp.reports.study.findings import findings
from jaxdgp.reports.study.notes import notes_section
from jaxdgp.reports.study.pairs import pairs_section
from jaxdgp.reports.study.tradeoff import tradeoff_section
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files


def write_study_report(study: StudyResults) -> files.Path:
    """Draws ``report.html``, ``tables/`` and ``figures/`` from a study's gathered results."""
    shown = _sections(study) if study.selected else _without_results(study)
    write_exports(study.folder, shown)
    return write_page(study.folder, *_heading(study), shown)


def _heading(study: StudyResults) -> tuple[str, str]:
    entries, name = study.record.runs, study.record.name
    methods = list(dict.fromkeys(entry.method for entry in entries))
    runs, means = study.selected, study.means.headline
    seeds = text.extent(map(means.seed_count, means.candidates))
    lacking, kind = len(study.unfinished), "fleet" if entries[0].fleet else "run"
    facts = [
        f"Study `{name}`",
        text.listing(dict.fromkeys(map(provenance.model_name, runs))),
        f"{seeds} models each" if means.fleet else f"{seeds} seed{'' if seeds == '1' else 's'}",
        (f"{len(entries) - lacking} of " if lacking else "") + text.count(len(entries), kind),
        "oracle selection" if study.is_oracle else "",
    ]
    who = (
        text.listing(map(names.method, methods)) if len(methods) < 3 else f"{len(methods)} methods"
    )
    data = text.listing(dict.fromkeys(run.dataset["title"] for run in runs), 3)
    return f"{who} on {data}" if runs else name, " \N{MIDDLE DOT} ".join(filter(None, facts))


def _without_results(study: StudyResults) -> list[Section | None]:
    return [
        Section("Findings", [*coverage.notices(study), "There are no results to report yet."]),
        coverage.unfinished_section(study),
        notes_section(study),
        provenance.config_section(study.config, []),
    ]


def _sections(study: StudyResults) -> list[Section | None]:
    means, runs = study.means.headline, study.selected
    closing = [notes_section(study), provenance.config_section(study.config, runs)]
    if layout := paper_layout(study):
        first = Section("Findings", [*coverage.notices(study), layout[0]])
        return [first, coverage.unfinished_section(study), *layout[1], *closing]
    answer, leak = answer_figure(study), headline_leak(means)
    picture = answer if answer and leak and not leak.is_weak else accuracy_figure(means)
    start = [*coverage.notices(study), *opening(picture, findings(study))]
    folded = [
        target_tables.left_out(study.means) if study.in_turn else None,
        sections.accuracy_table(means),
        sections.other_table(means),
    ]
    overview: list[Block | None] = [
        tables.summary(means),
        figures.overview(means),
        target_tables.paper_table(study),
        Details("Accuracy by split and target, and other measures", folded),
    ]
    found = [
        Section("Findings", [*start, coverage.intervals_explained(study)]),
        coverage.unfinished_section(study),
        Section("Overview", overview),
        budgets_section(study),
        pairs_section(study),
        tradeoff_section(study),
        sections.membership_section(
            means, figures.curves(study), None if answer is picture else answer
        ),
        exposure_section(study),
        sections.canary_section(means),
        Section("Stability and leakage", [figures.relations(means)]),
        sections.attribute_section(means),
        coverage.search_section(study),
        *paper_sections(study),
        Section("Training", [figures.training(study)]),
    ]
    if study.is_oracle:
        found = [each and Section(each.title, _stamped(each.blocks)) for each in found]
    return [*found, provenance.data_section(runs, in_turn=study.in_turn), *closing]


def _stamped(blocks: Sequence[Block | None]) -> list[Block | None]:
    """The blocks with the oracle's warning on every table and figure."""

    def stamp(block: Block | None) -> Block | None:
        if isinstance(block, Details):
            return Details(block.title, _stamped(block.blocks))
        if isinstance(block, ReportTable | Figure):
            return dataclasses.replace(block, stamp=names.ORACLE_WARNING)
        return block

    return [stamp(block) for block in blocks]
