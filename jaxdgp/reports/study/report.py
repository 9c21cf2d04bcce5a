"""The report of a study: which sections it has, and in what order."""

import dataclasses
from collections.abc import Sequence

from jaxdgp.reports import names, provenance
from jaxdgp.reports.grid import Grid, leakage
from jaxdgp.reports.papers.claims_section import claims_section
from jaxdgp.reports.papers.network_arms import Entries, sort_arms
from jaxdgp.reports.papers.network_study import network_findings, network_sections
from jaxdgp.reports.papers.published import published_section
from jaxdgp.reports.render import text
from jaxdgp.reports.render.exports import write_exports
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import Block, Bullets, Details, Findings, Section, write_page
from jaxdgp.reports.render.tables import Table
from jaxdgp.reports.stored_study import StoredStudy
from jaxdgp.reports.study import coverage, study_figures, study_tables
from jaxdgp.reports.study.findings import findings
from jaxdgp.reports.study.notes import notes_section
from jaxdgp.reports.study.tradeoff import tradeoff_section
from jaxdgp.storage import files


def write_study_report(folder: files.PathLike) -> files.Path:
    """Draws ``report.html``, ``tables/`` and ``figures/`` from a study's gathered results."""
    study = StoredStudy(files.as_path(folder))
    sections = _sections(study) if study.selected else _without_results(study)
    write_exports(study.folder, sections)
    return write_page(study.folder, *_heading(study), sections)


def _heading(study: StoredStudy) -> tuple[str, str]:
    entries, name = study.record["runs"], study.record["name"]
    methods = list(dict.fromkeys(entry["method"] for entry in entries))
    runs = [run.stored for run in study.selected]
    facts = [
        f"Study `{name}`",
        text.listing(dict.fromkeys(map(provenance.model_name, runs))),
        text.count(len({entry["seed"] for entry in entries}), "seed"),
        text.count(len(entries), "run"),
        "oracle selection" if study.is_oracle else "",
    ]
    who = (
        text.listing(map(names.method, methods)) if len(methods) < 3 else f"{len(methods)} methods"
    )
    data = text.listing(dict.fromkeys(run.dataset["title"] for run in runs), 3)
    return f"{who} on {data}" if runs else name, " \N{MIDDLE DOT} ".join(filter(None, facts))


def _without_results(study: StoredStudy) -> list[Section | None]:
    return [
        Section("Findings", [*coverage.notices(study), "There are no results to report yet."]),
        coverage.unfinished_section(study),
        notes_section(study),
        provenance.config_section(study.config, []),
    ]


def _of_networks(study: StoredStudy, entries: Entries) -> list[Section | None]:
    """The causal paper's layout: arms with different outcomes are not rivals."""
    findings = Findings(network_findings(entries))
    return [
        Section("Findings", [*coverage.notices(study), findings]),
        coverage.unfinished_section(study),
        *network_sections(entries),
        notes_section(study),
        provenance.config_section(study.config, [run.stored for run in study.selected]),
    ]


def _sections(study: StoredStudy) -> list[Section | None]:
    if entries := sort_arms(study):
        return _of_networks(study, entries)
    grid, runs = study.grid.headline, [run.stored for run in study.selected]
    results = [
        Section(
            "Overview",
            [
                study_figures.overview(grid),
                study_tables.summary(grid),
                study_tables.left_out(study.grid) if study.in_turn else None,
                study_tables.differences(study),
                Details(
                    "Accuracy by split and target, and other measures",
                    [*study_tables.accuracy(grid), study_tables.others(grid)],
                ),
            ],
        ),
        tradeoff_section(study),
        _membership(grid),
        Section("What predicts leakage", [study_figures.relations(grid)]),
        Section("Attribute inference", list(study_tables.attributes(grid))),
        coverage.search_section(study),
        published_section(study),
        claims_section(study),
        Section("Training", [study_figures.training(study)]),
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
        provenance.data_section(runs, in_turn=study.in_turn),
        *results,
        notes_section(study),
        provenance.config_section(study.config, runs),
    ]


def _membership(grid: Grid) -> Section | None:
    present = [name for name in names.CONTRASTS if leakage(name) in grid.metrics]
    if not present:
        return None
    tables = {name: list(study_tables.membership(grid, name)) for name in names.STATISTICS}
    return Section(
        "Membership inference",
        [
            "The attacker sees a model's outputs on a labelled example, and must say which of two "
            "sets it came from. The papers use the first contrast; the other two are its controls.",
            Bullets([names.explain_contrast(name) for name in present]),
            study_figures.contrasts(grid),
            Details("Accuracy of every attack", tables["accuracy"]),
            Details("AUC of every attack", tables["auc"]),
            Details(
                "Members found at few false positives", tables["tpr@0.01"] + tables["tpr@0.001"]
            ),
        ],
    )


def _stamped(blocks: Sequence[Block | None]) -> list[Block | None]:
    """The blocks with the oracle's warning on every table and figure."""

    def stamp(block: Block | None) -> Block | None:
        if isinstance(block, Details):
            return Details(block.title, _stamped(block.blocks))
        if isinstance(block, Table | Figure):
            return dataclasses.replace(block, stamp=names.ORACLE_WARNING)
        return block

    return [stamp(block) for block in blocks]
