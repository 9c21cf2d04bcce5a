"""Reads a Bayesian network from a BIF file, plain or gzipped. A fault names its node."""

import functools
import graphlib
import gzip
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxdgp.data.bayes.networks import Network
from jaxdgp.errors import InputError

MOST_ENTRIES = 2**20
MOST_STATES = 256
# Files give two to four decimals, so a row of thirds may sum to 0.99.
_ROUNDING = 0.011

_IGNORED = re.compile(r'\bproperty\s(?:"[^"]*"|[^;"{}])*;|/\*.*?\*/|//[^\n]*|"', re.DOTALL)
_OPENING = re.compile(r"(?:^|(?<=\}))\s*(variable\s|probability\s*\()", re.MULTILINE)
_VARIABLE = re.compile(r"[^{]+\{\s*type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{([^{}]+)\}\s*;\s*\}\s*")
_PROBABILITY = re.compile(r"([^(){}]+)\)\s*\{([^{}]*)\}\s*")
_ENTRY = re.compile(r"\s*(table\s|default\s|\(.*\))(.*)", re.DOTALL)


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
    found = {name: _table(name, bodies[name], states, parents[name]) for name in order}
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


def _table(
    name: str, body: str, states: Mapping[str, tuple[str, ...]], parents: Sequence[str]
) -> np.ndarray:
    """``[combinations, states]``. Rows that are left out take the ``default`` entry, or zeros."""
    sizes, width = [len(states[parent]) for parent in parents], len(states[name])
    table, default = np.zeros((math.prod(sizes), width)), np.zeros(width)
    try:
        for entry in filter(str.strip, body.split(";")):
            if not (match := _ENTRY.fullmatch(entry)):
                raise ValueError(entry)
            start, numbers = match[1].strip(), np.array(match[2].replace(",", " ").split(), float)
            if start == "table":
                table = numbers.reshape(width, -1).T
            elif start == "default":
                default = numbers.reshape(width)
            else:
                given = _items(start[1:-1]) if len(parents) > 1 else (start[1:-1].strip(),)
                at = [states[p].index(state) for p, state in zip(parents, given, strict=True)]
                table[np.ravel_multi_index(at, sizes)] = numbers.reshape(width)
    except (ValueError, IndexError) as error:
        raise _Fault(
            f"the table of the node '{name}' cannot be read: each row needs one declared "
            f"state of each parent, and {width} numbers"
        ) from error
    table[~table.any(1)] = default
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
