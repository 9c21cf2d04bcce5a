"""How large a user's file may be. Every command checks these before it parses or unpacks."""

from jaxdgp.errors import InputError

# The most of each thing, and what to do about more.
LIMITS = {
    "bytes as a table": (2 * 2**30, "Use fewer rows or columns, or an NPZ file."),
    "cells": (200_000_000, "Use fewer rows or columns, or an NPZ file."),
    "columns": (100_000, "Use an NPZ file."),
    "characters in a line": (4 * 2**20, "Save it as a table, with a line for each row."),
    "bytes of arrays": (8 * 2**30, "Use fewer rows, or float32."),
}


def require_within(path: object, amount: int, what: str) -> None:
    """Refuses a file that has too much of ``what``, a key of `LIMITS`."""
    most, fix = LIMITS[what]
    if amount > most:
        raise InputError(f"{path} has more than {most:,} {what}, which is the limit. {fix}")
