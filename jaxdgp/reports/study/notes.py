"""The notes of a study's runs, gathered so that each is said once."""

import re
from collections import Counter
from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.grid import Arm
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Bullets, Details, Section
from jaxdgp.reports.stored_study import StoredStudy

_MOST_OPEN = 12
_NUMBER = re.compile(r"(?<![\w.+-])(\d+(?:,\d{3})*(?:\.\d+)?)(?!\w|\.\d)")


def notes_section(study: StoredStudy) -> Section:
    """The study's notes, then its runs', each after the methods or variants that it concerns."""
    by_arm: dict[Arm, list[Sequence[str]]] = {}
    for run in study.selected:
        by_arm.setdefault(run.arm, []).append(run.stored.record.get("notes", ()))
    concerned: dict[str, list[Arm]] = {}
    for arm, runs in by_arm.items():
        for note in merge_seeds(runs):
            concerned.setdefault(note, []).append(arm)
    notes = [*study.record.get("notes", ())]
    for note, arms in sorted(concerned.items(), key=lambda item: len(item[1]) < len(by_arm)):
        notes.append(_who(study, arms, [arm for arm in by_arm if arm not in arms]) + note)
    notes = [text.without_paths(note) for note in notes]
    first, rest = notes[:_MOST_OPEN], notes[_MOST_OPEN:]
    folded = Details(f"{len(rest)} more", [Bullets(rest)]) if rest else None
    return Section("Notes", [Bullets(first) if first else None, folded])


def merge_seeds(runs: Sequence[Sequence[str]]) -> list[str]:
    """The notes of several seeds. Where they differ only in numbers, one note gives the ranges."""
    versions: dict[tuple[tuple[str, ...], int], list[list[str]]] = {}
    for notes in runs:
        # Two notes of one run may share their words, and still be about different things.
        seen: Counter[tuple[str, ...]] = Counter()
        for note in notes:
            parts = _NUMBER.split(note)
            seen[words := tuple(parts[::2])] += 1
            versions.setdefault((words, seen[words]), []).append(parts)
    merged = ("".join(map(_range, zip(*each, strict=True))) for each in versions.values())
    return list(dict.fromkeys(merged))


def _range(parts: Sequence[str]) -> str:
    if len(set(parts)) == 1:
        return parts[0]
    low, *_, high = sorted(parts, key=lambda part: float(part.replace(",", "")))
    return f"{low}\N{EN DASH}{high}"


def _who(study: StoredStudy, arms: Sequence[Arm], others: Sequence[Arm]) -> str:
    if not others:
        return ""
    if not {arm.target for arm in arms} & {arm.target for arm in others}:
        return f"Target {text.listing(dict.fromkeys(arm.target for arm in arms), 4)}: "
    partly = {arm.method for arm in others}
    who = (study.grid.labels[a] if a.method in partly else names.method(a.method) for a in arms)
    return f"{text.listing(dict.fromkeys(who), 4)}: "
