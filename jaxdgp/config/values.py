"""Turns typed text, or a Python value, into the type that a config key holds."""

import math
import numbers
from typing import Any

from jaxdgp.errors import InputError

_CLOSERS = {"(": ")", "[": "]"}
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
# An item of each tuple that is empty by default, and holds no text.
_ITEMS = {"neck": 0}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def split_values(text: str) -> list[str]:
    """The items of ``a,b`` or ``('a', 'b')``, each as it was typed but for its quotes.

    Commas inside quotes or inner brackets do not split, so ``(1,2),(3,4)`` has two items.
    """
    items = _split(text)
    if len(items) == 1 and items[0][-1] == _CLOSERS.get(items[0][0]) and text.strip()[-1] != ",":
        items = _split(items[0][1:-1])
    return [_unquote(item) for item in items]


def _split(text: str) -> list[str]:
    items, depth, quote = [""], 0, ""
    for character in text:
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"" and items[-1].rstrip()[-1:] in ("", "(", "[", ","):
            quote = character
        elif character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        elif character == "," and depth == 0:
            items.append("")
            continue
        items[-1] += character
    return [item.strip() for item in items if item.strip()]


def _unquote(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def convert(key: str, value: Any, kind: type, example: Any = None) -> Any:
    """``value`` as a ``kind``. A tuple's items take the type of those of ``example``, or text."""
    if value is None or (isinstance(value, str) and value.strip() == "None"):
        return None
    if kind in (tuple, list):
        if isinstance(value, str):
            value = split_values(value)
        items = value if isinstance(value, tuple | list | range) else (value,)
        item = example[0] if example else _ITEMS.get(key.rpartition(".")[2], "")
        return tuple(convert(key, each, type(item), item) for each in items)
    if kind not in _WANTED:
        return value
    try:
        return _scalar(value, kind)
    except (KeyError, ValueError, OverflowError):
        raise InputError(f"{key} takes {_WANTED[kind]}, not {value!r}.") from None


def _scalar(value: Any, kind: type) -> Any:
    if kind is str and hasattr(value, "__fspath__"):
        return str(value)
    if not isinstance(value, str | numbers.Real):
        raise ValueError
    text = _unquote(str(value).strip())
    if kind is str:
        return text
    if kind is bool:
        return _TRUTH[text.lower()]
    number = float(text)
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError
    return kind(number)
