"""Reads a Bayesian network from a BIF file, plain or gzipped.

pgmpy reads the tables. It skips a block that it cannot match, sizes a table before looking at it,
and names no node when it fails, so the blocks are found and checked here first.
"""

import functools
import graphlib
import gzip
import math
import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxdgp.data.bayes.networks import Network
from jaxdgp.errors import InputError, import_extra

MOST_ENTRIES = 2**20
MOST_STATES = 256
# Files give two to four decimals, so a row of thirds may sum to 0.99.
_ROUNDING = 0.011

_IGNORED = re.compile(r'\bproperty\s(?:"[^"]*"|[^;"{}])*;|/\*.*?\*/|//[^\n]*|"', re.DOTALL)
_OPENING = re.compile(r"(?:^|(?<=\}))\s*(variable\s|probability\s*\()", re.MULTILINE)
_VARIABLE = re.compile(r"[^{]+\{\s*type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{([^{}]+)\}\s*;\s*\}\s*")
_PROBABILITY = re.compile(r"([^(){}]+)\)\s*\{([^{}]*)\}\s*")
_DEFAULT = re.compile(r"(?:^|(?<=;))\s*default\s([^;]*);")


class _Fault(Exception):
    """What is wrong with the text, in words that name the node."""


def read_network(path: Path) -> Network:
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("utf-8-sig")
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path} as a BIF file: {reason}.") from error
    try:
        return _parse(text)
    except _Fault as fault:
        raise InputError(f"In {path}, {fault}. Mend the file, or export it again.") from None


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> Network:
    states, parents, bodies = _blocks(text)
    try:
        order = list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise _Fault(f"the nodes {' -> '.join(error.args[1])} form a cycle") from None
    for name in order:
        entries = math.prod(len(states[each]) for each in (name, *parents[name]))
        if entries > MOST_ENTRIES:
            raise _Fault(
                f"the table of the node '{name}' has {entries:,} entries, and {MOST_ENTRIES:,} is "
                "the most"
            )
    found = _read_tables(order, states, parents, bodies)
    return Network(
        names=tuple(order),
        states=tuple(states[name] for name in order),
        parents=tuple(tuple(map(order.index, parents[name])) for name in order),
        tables=tuple(_checked(name, found[name], states, parents[name]) for name in order),
    )


def _items(text: str) -> tuple[str, ...]:
    items = text.split(",") if "," in text else text.split()
    return tuple(item.strip() for item in items if item.strip())


def _blocks(
    text: str,
) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[str, ...]], dict[str, str]]:
    """Each node's states, its parents, and the text of its table."""
    states, parents, bodies = {}, {}, {}
    pieces = _OPENING.split(_IGNORED.sub(" ", text))
    for opening, block in zip(pieces[1::2], pieces[2::2], strict=True):
        is_variable = opening.startswith("variable")
        name = re.split(r"[{|)\n]", block.strip())[0].strip()
        match = (_VARIABLE if is_variable else _PROBABILITY).fullmatch(block)
        if not match:
            raise _Fault(f"the {'states' if is_variable else 'table'} of '{name}' cannot be read")
        if is_variable:
            own = _items(match[2])
            if name in states:
                raise _Fault(f"the node '{name}' is declared twice")
            if not len(own) == len(set(own)) == int(match[1]) <= MOST_STATES:
                raise _Fault(
                    f"the node '{name}' must list {match[1]} different states, as it declares, "
                    f"and may have {MOST_STATES} at most"
                )
            states[name] = own
            continue
        given = match[1].partition("|")[2].strip()
        if not given and name not in states and name:  # The old form: `(child parent parent)`.
            name, _, given = " ".join(name.split()).partition(" ")
        if name in bodies:
            raise _Fault(f"the node '{name}' has two tables")
        parents[name], bodies[name] = (given,) if given in states else _items(given), match[2]
    if not states:
        raise _Fault("no node is declared, so it is not in the BIF format")
    for name in (*states, *parents):
        if name not in parents:
            raise _Fault(f"the node '{name}' has no table")
        if stray := [each for each in (name, *parents[name]) if each not in states]:
            raise _Fault(f"the table of '{name}' uses the node '{stray[0]}', which is not declared")
        if len(set(parents[name])) < len(parents[name]):
            raise _Fault(f"the node '{name}' names a parent twice")
    return states, parents, bodies


def _read_tables(
    names: Sequence[str],
    states: Mapping[str, tuple[str, ...]],
    parents: Mapping[str, tuple[str, ...]],
    bodies: Mapping[str, str],
) -> dict[str, np.ndarray]:
    """``[combinations, states]`` for each of ``names``. A failure is narrowed down by halves."""
    reader = import_extra("pgmpy.readwrite.BIF", "causal", "Reading a Bayesian network").BIFReader
    # pgmpy takes names that differ only by case for one, so it is given names of our own.
    alias = {name: f"n{index}" for index, name in enumerate(states)}
    lines = [
        f"variable {alias[name]} {{ type discrete [ {len(own)} ] {{ {', '.join(own)}, }}; }}\n"
        for name, own in states.items()
    ]
    for name in names:
        given = (" | " if parents[name] else "") + ", ".join(alias[each] for each in parents[name])
        body = _DEFAULT.sub("", bodies[name])
        lines.append(f"probability ( {alias[name]}{given} ) {{\n{body}\n}}\n")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            read = reader(string="".join(lines)).variable_cpds
        return {name: _with_default(read[alias[name]].T, bodies[name]) for name in names}
    except Exception as error:
        if len(names) == 1:
            raise _Fault(
                f"the table of the node '{names[0]}' cannot be read: each row needs one declared "
                f"state of each parent, and {len(states[names[0]])} numbers"
            ) from error
    half = len(names) // 2
    first, second = (_read_tables(p, states, parents, bodies) for p in (names[:half], names[half:]))
    return first | second


def _with_default(table: np.ndarray, body: str) -> np.ndarray:
    """Fills the rows that a table leaves out with its ``default`` entry, as aGrUM writes them."""
    if match := _DEFAULT.search(body):
        default = np.array(match[1].replace(",", " ").split(), float)
        table[~table.any(1)] = default.reshape(table.shape[1])
    return table


def _checked(
    name: str, table: np.ndarray, states: Mapping[str, tuple[str, ...]], parents: Sequence[str]
) -> np.ndarray:
    sizes = [len(states[parent]) for parent in parents]
    if len(table) != math.prod(sizes):
        expected = math.prod(sizes) * len(states[name])
        raise _Fault(f"the table of the node '{name}' has {table.size} numbers, not {expected}")
    totals = table.sum(1)
    bad = np.flatnonzero(~(np.abs(totals - 1) <= _ROUNDING) | (table < 0).any(1))
    if len(bad):
        at, total = np.unravel_index(bad[0], sizes), totals[bad[0]]
        given = ", ".join(f"{p}={states[p][i]}" for p, i in zip(parents, at, strict=True))
        fault = f"sum to {total:.4g}, not to 1" if total > 0 else "are missing or incomplete"
        if (table[bad[0]] < 0).any():
            fault = "include a negative one"
        raise _Fault(f"the probabilities of the node '{name}'{given and ' given '}{given} {fault}")
    return table / totals[:, None]
