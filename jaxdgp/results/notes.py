"""The notes of several models, merged."""

import re
from collections import Counter
from collections.abc import Sequence

_NUMBER = re.compile(r"(?<![\w.+-])(\d+(?:,\d{3})*(?:\.\d+)?)(?!\w|\.\d)")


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
