"""The report of a study: which sections it has, and in what order."""

import dataclasses
from collections.abc import Sequence

from jaxdgp.reports import canaries, names, provenance
from jaxdgp.reports.papers.sections import paper_layout, paper_sections
from jaxdgp.reports.render import text
from jaxdgp.reports.render.exports import write_exports
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import Block, Bullets, Details, Findings, Section, write_page
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.study import coverage, figures, tables, target_tables
from jaxdgp.reports.study.answer import answer_section
from jaxdgp.reports.study.budgets import budgets_section
from jaxdgp.reports.study.exposure import exposure_section
from jaxdgp.reports.study.findings import findings
from jaxdgp.reports.study.notes import notes_section
from jaxdgp.reports.study.pairs import pairs_section
from jaxdgp.reports.study.tradeoff import tradeoff_section
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import leakage
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files


def write_study_report(folder: files.PathLike) -> files.Path:
    """Draws ``report.html``, ``tables/`` and ``figures/`` from a study's gathered results."""
    study = StudyResults(files.as_path(folder))
    sections = _sections(study) if study.selected else _without_results(study)
    write_exports(study.folder, sections)
    return write_page(study.folder, *_heading(study), sections)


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
    results = [
        answer_section(study),
        budgets_section(study),
        Section(
            "Overview",
            [
                figures.overview(means),
                tables.summary(means),
                target_tables.paper_table(study),
                tables.differences(study),
                Details(
                    "Accuracy by split and target, and other measures",
                    [
                        target_tables.left_out(study.means) if study.in_turn else None,
                        *tables.accuracy(means),
                        tables.others(means),
                    ],
                ),
            ],
        ),
        pairs_section(study),
        tradeoff_section(study),
        _membership(study),
        exposure_section(study),
        _canaries(means),
        Section("What predicts leakage", [figures.relations(means)]),
        Section("Attribute inference", list(tables.attributes(means))),
        coverage.search_section(study),
        *paper_sections(study),
        Section("Training", [figures.training(study)]),
    ]
    if study.is_oracle:
        results = [each and Section(each.title, _stamped(each.blocks)) for each in results]
    opening: list[Block] = [
        *coverage.notices(study),
        Findings(findings(study)),
        coverage.intervals_explained(study),
    ]
    return [
        Section("Findings", opening),
        coverage.unfinished_section(study),
        *results[:2],
        provenance.data_section(runs, in_turn=study.in_turn),
        *results[2:],
        *closing,
    ]


def _canaries(means: Means) -> Section | None:
    table = tables.canaries(means)
    return Section("Canaries", [canaries.EXPLAINED, table]) if table else None


def _membership(study: StudyResults) -> Section | None:
    means = study.means.headline
    present = [name for name in names.CONTRASTS if leakage(name) in means.metrics]
    if not present:
        return None
    found = {name: list(tables.membership(means, name)) for name in names.STATISTICS}
    return Section(
        "Membership inference",
        [
            "The attacker sees a model's outputs on a labelled example, and must say which of two "
            "sets it came from. The papers use the first contrast; the other two are its controls.",
            Bullets([names.explain_contrast(name) for name in present]),
            tables.access(study),
            figures.curves(study),
            figures.contrasts(means),
            Details("Accuracy of every attack", found["accuracy"]),
            Details("AUC of every attack", found["auc"]),
            Details("Members found at few false positives", found["tpr@0.01"] + found["tpr@0.001"]),
        ],
    )


def _stamped(blocks: Sequence[Block | None]) -> list[Block | None]:
    """The blocks with the oracle's warning on every table and figure."""

    def stamp(block: Block | None) -> Block | None:
        if isinstance(block, Details):
            return Details(block.title, _stamped(block.blocks))
        if isinstance(block, ReportTable | Figure):
            return dataclasses.replace(block, stamp=names.ORACLE_WARNING)
        return block

    return [stamp(block) for block in blocks]
