"""Decodes a user's pictures, with one window for the scans among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.data.images.decoding import Decoded, decode_cached
from jaxdgp.data.images.scans import Span, Survey, Window, span_of, spanning
from jaxdgp.data.readers.collection import Pictures
from jaxdgp.data.tabular.kinds import FEWEST_UNITS
from jaxdgp.data.tabular.rare import PerUnit
from jaxdgp.errors import InputError

_FEWEST_GREYS = 8
_OUTLYING_SCANS = 0.01


def decode_windowed(
    pictures: Pictures,
    side: int,
    key: Sequence[str],
    in_source: np.ndarray,
    patients: np.ndarray | None,
    notes: list[str],
) -> tuple[Decoded, Window]:
    """The images, and the window of ``data.window`` or else one chosen from the sources alone."""
    window = Window(_parse(key), forced=True) if key else Window()
    decoded = decode_cached(pictures, side, window)
    is_scan = ~np.isnan(decoded.surveys[:, 0])
    scans = Survey(*decoded.surveys[is_scan].T)
    if key and not is_scan.any():
        raise InputError("data.window has no effect, since no image is a scan. Leave it out.")
    if not key and (own := is_scan & in_source[decoded.order]).any():
        units = decoded.order[own] if patients is None else patients[decoded.order[own]]
        window = Window(_choose(Survey(*decoded.surveys[own].T), PerUnit(units), notes))
        if (np.stack([scans.black, scans.white], 1) != window.span).any():
            decoded = decode_cached(pictures, side, window)
    black, white = window.span or (scans.black, scans.white)
    shown = np.minimum(scans.most, white) - np.maximum(scans.least, black)
    flat = (shown * 255 < _FEWEST_GREYS * (white - black)) & (scans.most > scans.least)
    if np.count_nonzero(flat) > _OUTLYING_SCANS * is_scan.sum():
        row = np.argmax(flat)
        note = f"The window leaves {flat.sum():,} scans with under {_FEWEST_GREYS} grey levels"
        warn_once(
            f"{note}, such as {pictures.names[decoded.order[is_scan][row]]}, whose values run from "
            f"{np.take(scans.least, row):g} to {np.take(scans.most, row):g}. Check that all sites "
            "use one unit, or set data.window=CENTRE,WIDTH."
        )
        notes.append(f"{note}.")
    return decoded, window


def _parse(key: Sequence[str]) -> Span:
    try:
        centre, width = map(float, key)
    except ValueError:
        centre = width = np.nan
    if not (np.isfinite([centre, width]).all() and width > 0):
        raise InputError(
            "data.window is a centre and a width above 0, such as 40,400 for soft tissue in CT, "
            f"not {','.join(map(str, key))}."
        )
    return span_of(centre, width)


def _choose(scans: Survey, per_unit: PerUnit, notes: list[str]) -> Span:
    """The window leaves with the model, so no fewer than `FEWEST_UNITS` units decide either end."""
    if per_unit.count < FEWEST_UNITS:
        raise InputError(
            f"The sources' scans are of {per_unit.count} patients or files, too few to choose a "
            "window from. Name one with data.window=CENTRE,WIDTH, such as 40,400 for CT."
        )

    def reached(lows: Any, highs: Any) -> Span:
        ends = (per_unit.tenth_largest(np.nan_to_num(x, nan=-np.inf)) for x in (-lows, highs))
        return -float(next(ends)), float(next(ends))

    windows = np.stack([scans.file_black, scans.file_white], 1)
    count = len(np.unique(windows[~np.isnan(windows[:, 0])], axis=0))
    span = reached(*windows.T)
    if span[0] < span[1]:
        if not per_unit.tenth_largest(windows == span).all():
            span = spanning(*span)
        if count == 1:
            notes.append(f"{_shown(span)}, the window in the sources' files.")
            return span
        reason = f"which spans the {count} different windows of the sources' files"
    else:
        least, most = reached(scans.least, scans.most)
        least = max(least, float(np.quantile(scans.least, _OUTLYING_SCANS, method="lower")))
        most = min(most, float(np.quantile(scans.most, 1 - _OUTLYING_SCANS, method="higher")))
        span, reason = spanning(*sorted((least, most))), "which holds the sources' values"
    advice = "data.window=CENTRE,WIDTH sets another window."
    notes.append(warn_once(f"{_shown(span)}, {reason}. {advice}"))
    return span


def _shown(span: Span) -> str:
    return f"Scans are shown from {span[0]:g} to {span[1]:g}"
