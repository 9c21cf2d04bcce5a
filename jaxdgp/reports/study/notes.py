"""The notes of a study's runs, gathered so that each is said once."""

import re
from collections import Counter
from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Bullets, Details, Section
from jaxdgp.results.means import Candidate
from jaxdgp.results.study import StudyResults

_MOST_OPEN = 12
_NUMBER = re.compile(r"(?<![\w.+-])(\d+(?:,\d{3})*(?:\.\d+)?)(?!\w|\.\d)")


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
    folded = Details(f"{len(rest)} more", [Bullets(rest)]) if rest else None
    return Section("Notes", [Bullets(first) if first else None, folded])


def merge_seeds(runs: Sequence[Sequence[str]], counted_as: str = "") -> list[str]:
    """The notes of several seeds. Where they differ only in numbers, one note gives the ranges.

    With ``counted_as``, a note that only some of them have begins with how many.
    """
    versions: dict[tuple[tuple[str, ...], int], list[list[str]]] = {}
    for notes in runs:
        # Two notes of one run may share their words, and still be about different things.
        seen: Counter[tuple[str, ...]] = Counter()
        for note in notes:
            parts = _NUMBER.split(note)
            seen[words := tuple(parts[::2])] += 1
            versions.setdefault((words, seen[words]), []).append(parts)
    merged = []
    for each in versions.values():
        note = "".join(map(_range, zip(*each, strict=True)))
        is_partial = counted_as and len(each) < len(runs)
        merged.append(f"In {len(each)} of {len(runs)} {counted_as}: {note}" if is_partial else note)
    return list(dict.fromkeys(merged))


def _range(parts: Sequence[str]) -> str:
    if len(set(parts)) == 1:
        return parts[0]
    low, *_, high = sorted(parts, key=lambda part: float(part.replace(",", "")))
    return f"{low}\N{EN DASH}{high}"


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
