"""``roc.csv``: the attacks' ROC curves on ``iid``, at rates that suit a logarithmic axis."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from jaxdgp.results.rows import read_rows
from jaxdgp.storage import files
from jaxdgp.storage.tables import write_csv

FILE = "roc.csv"
RATES = np.geomspace(1e-5, 1, 151)


class Curve(NamedTuple):
    """The members found at each of `RATES`, and the number of non-members that it rests on."""

    tpr: np.ndarray
    others: int


class CurveRow(NamedTuple):
    attack: str
    fpr: float
    tpr: float
    non_members: int


def write_curves(folder: files.Path, curves: Mapping[str, Curve]) -> None:
    """With no curves, those of an earlier evaluation go."""
    rows = [
        CurveRow(attack, round(fpr, 9), round(tpr, 9), curve.others)
        for attack, curve in curves.items()
        for fpr, tpr in zip(RATES.tolist(), curve.tpr.tolist(), strict=True)
    ]
    if rows:
        write_csv(folder / FILE, CurveRow._fields, rows)
    else:
        (folder / FILE).unlink(missing_ok=True)


def read_curves(folder: files.Path) -> dict[str, Curve]:
    """By attack. Empty where no references were trained."""
    by_attack: dict[str, list[CurveRow]] = {}
    for row in read_rows(folder / FILE, CurveRow) if (folder / FILE).exists() else ():
        by_attack.setdefault(row.attack, []).append(row)
    return {
        attack: Curve(
            np.interp(RATES, [row.fpr for row in rows], [row.tpr for row in rows]),
            rows[0].non_members,
        )
        for attack, rows in by_attack.items()
    }


def mean_curve(curves: Iterable[Curve]) -> Curve:
    """The mean share found at each rate, over models."""
    tprs, others = zip(*curves, strict=True)
    return Curve(np.mean(tprs, 0), min(others))
