"""A regular expression for the cells that `kinds.spelling` reads as one category.

ONNX cannot normalise text, but it can match it. The expressions are in the syntax of RE2.
"""

import collections
import functools
import re
import unicodedata

from jaxdgp.data.tabular.kinds import spelling

# The most letters that one character stands for, as ㎎ does for mg, and Ⅷ for viii.
_MOST_LETTERS = 4


@functools.cache
def _characters() -> dict[str, str]:
    """For each piece of a spelling, the other characters that turn into it."""
    found: dict[str, str] = collections.defaultdict(str)
    for character in map(chr, range(0x10000)):
        piece = unicodedata.normalize("NFKC", character).casefold()
        piece = " " if piece.isspace() else piece
        # With the circled 10 to 50, the expression of a long code would be enormous.
        if piece != character and not (len(piece) > 1 and piece.isdecimal()):
            found[piece] += character
    return dict(found)


def _escaped(character: str) -> str:
    return character if character.isalnum() else rf"\x{{{ord(character):x}}}"


def _either(ways: list[str]) -> str:
    return ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})"


def _one_of(characters: str) -> str:
    return f"[{''.join(map(_escaped, characters))}]"


def _piece(piece: str) -> str | None:
    """How the piece may be typed as one letter, if it can be."""
    others = _characters().get(piece, "")
    if len(piece) > 1:
        return _one_of(others) if others else None
    whole, parts = _one_of(piece + others), unicodedata.normalize("NFD", piece)
    if piece == " ":
        return f"{whole}+"
    return whole if len(parts) == 1 else _either([whole, _text(parts)])


def _text(text: str) -> str:
    """Some piece covers the middle letter, and the texts on its two sides are half as long."""
    middle = len(text) // 2
    ways = [
        _text(text[:start]) + piece + _text(text[end:])
        for start in range(max(middle + 1 - _MOST_LETTERS, 0), middle + 1)
        for end in range(middle + 1, min(start + _MOST_LETTERS, len(text)) + 1)
        if (piece := _piece(text[start:end]))
    ]
    return _either(ways) if ways else ""


def padded(pattern: str) -> str:
    """With any spaces around it."""
    return f"(?:{_piece(' ')})?{pattern}(?:{_piece(' ')})?"


def category_pattern(level: str, exact: bool = False) -> str:
    """Matches the whole of each cell whose spelling is ``level``."""
    point = _text(".")
    if not exact and re.fullmatch(r"-?\d+", level):
        ending = f"(?:{point}{_text('0')}*)?"
    else:
        ending = point + ("?" if spelling(level, exact) == level else "")
    return padded(_text(level) + ending)


def box_pattern(level: str, mark: str) -> str:
    """Matches each cell that has the box among its ticks, which ``mark`` separates."""
    return f"(?s:.*{_escaped(mark)})?{category_pattern(level)}(?s:{_escaped(mark)}.*)?"


def exact_pattern(cells: list[str]) -> str:
    """Matches these cells as they are typed, with any spaces around them."""
    return padded(_either(["".join(map(_escaped, cell)) for cell in cells]))
