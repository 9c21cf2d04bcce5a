"""The notes of a study's runs, gathered so that each is said once."""

from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Bullets, Details, Section
from jaxdgp.results.means import Candidate
from jaxdgp.results.notes import merge_seeds
from jaxdgp.results.study import StudyResults

_MOST_OPEN = 12


def notes_section(study: StudyResults) -> Section:
    """The study's notes, then its runs', each after the methods or variants that it concerns."""
    by_candidate: dict[Candidate, list[Sequence[str]]] = {}
    for run in study.selected:
        by_candidate.setdefault(run.candidate, []).append(run.record.get("notes", ()))
    concerned: dict[str, list[Candidate]] = {}
    for candidate, runs in by_candidate.items():
        for note in merge_seeds(runs):
            concerned.setdefault(note, []).append(candidate)
    notes = [*study.record.notes]
    for note, some in sorted(concerned.items(), key=lambda item: len(item[1]) < len(by_candidate)):
        notes.append(_who(study, some, [key for key in by_candidate if key not in some]) + note)
    notes = [text.without_paths(note) for note in notes]
    first, rest = notes[:_MOST_OPEN], notes[_MOST_OPEN:]
    return Section("Notes", [Bullets(first), Details(f"{len(rest)} more", [Bullets(rest)])])


def _who(study: StudyResults, candidates: Sequence[Candidate], others: Sequence[Candidate]) -> str:
    if not others:
        return ""
    targets = dict.fromkeys(each.target for each in candidates)
    if not any(each.target in targets for each in others):
        return f"Target {text.listing(targets, 4)}: "
    partly = {key.method for key in others}
    labels = names.labels(study.means)
    who = (labels[key] if key.method in partly else names.method(key.method) for key in candidates)
    return f"{text.listing(dict.fromkeys(who), 4)}: "
