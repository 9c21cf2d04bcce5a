"""What the papers add to a study's report."""

from jaxdgp.reports.papers.claims_section import claims_section
from jaxdgp.reports.papers.network_entries import sort_entries
from jaxdgp.reports.papers.network_study import network_findings, network_sections
from jaxdgp.reports.papers.published import published_section
from jaxdgp.reports.render.page import Findings, Section
from jaxdgp.results.study import StudyResults


def paper_sections(study: StudyResults) -> list[Section | None]:
    return [published_section(study), claims_section(study)]


def paper_layout(study: StudyResults) -> tuple[Findings, list[Section | None]] | None:
    """For a study that repeats a paper of another shape, what replaces the usual results."""
    if entries := sort_entries(study):
        return Findings(network_findings(entries)), network_sections(entries)
    return None
