"""Words and numbers as reports print them, and users' text made safe for each format."""

import math
import re
from collections.abc import Iterable

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, a bare bracket or star is read as an option of the line break before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{BLACK CIRCLE}": r"$\bullet$",
    "\N{WHITE CIRCLE}": r"$\circ$",
    "\N{DAGGER}": r"\dag{}",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    MINUS: "$-$",
    MISSING: "--",
}


def number(value: float | None, digits: int = 1, *, signed: bool = False) -> str:
    """A number with a true minus sign, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return MISSING
    rounded = round(value, digits) + 0.0  # Adding zero turns -0.0 into 0.0.
    return f"{rounded:{'+' if signed and rounded else ''}.{digits}f}".replace("-", MINUS)


def percent(value: float | None, digits: int = 1) -> str:
    """A fraction as ``64.2%``."""
    return MISSING if value is None or math.isnan(value) else f"{number(100 * value, digits)}%"


def count(n: int, noun: str) -> str:
    """``1 seed``, ``3 seeds``."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def extent(counts: Iterable[int]) -> str:
    """``3``, or ``2 to 3``."""
    ordered = sorted(counts) or [0]
    return " to ".join(map(str, sorted({ordered[0], ordered[-1]})))


def listing(items: Iterable[str], limit: int = 12) -> str:
    """``a, b and c``, cut short after ``limit`` items."""
    items = list(items)
    if len(items) > limit:
        items = [*items[: limit - 1], f"{len(items) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def one_line(text: str) -> str:
    """Text without line breaks or control characters, which break tables, SVG and terminals."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+", " ", text)


def shorten(text: str, width: int) -> str:
    """Text cut in the middle: names that are long tend to differ at one end."""
    if len(text) <= width:
        return text
    head = (width - 1) // 2
    return f"{text[:head]}\N{HORIZONTAL ELLIPSIS}{text[head + 1 - width :]}"


def for_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", one_line(text))


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in one_line(text))


def for_figure(text: str) -> str:
    """Text that matplotlib prints as it is, and does not parse as mathematics."""
    return one_line(text).replace("$", r"\$")


def without_paths(text: str) -> str:
    """Text with each absolute path or bucket address cut to its last part.

    A report is passed on, and folders name people, projects and machines.
    """
    root = r"(?<![\w/.%)\]])(?:(?!https?:)[a-z0-9]+://|~?/|\.\.?/|[A-Za-z]:\\)"
    folder = r"""[^\s/\\'"`,;]+(?: [^\s/\\'"`,;:]+){0,2}[/\\]+"""
    root += r"|(?<=path=)(?!/)"  # A variant that sets a path may give a relative one.
    return re.sub(f"(?:{root})(?:{folder})+", "\N{HORIZONTAL ELLIPSIS}/", text)
