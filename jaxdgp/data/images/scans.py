"""Grey pictures of more than 8 bits, and the window through which they become 8."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.data.images.faults import Unreadable

# The values that are shown as black and as white.
Span = tuple[float, float]
_MOST_SURVEYED = 1 << 18


class Window(NamedTuple):
    """One window for a whole dataset, so that equal values give equal pixels at every site.

    Attributes:
      span: None if no scan needed one in training.
      forced: whether it also replaces a window that is a file's own.
    """

    span: Span | None = None
    forced: bool = False


def stored_window(encoding: Mapping[str, Any]) -> Window | None:
    """A trained model's window. None stands for each format's whole range, with no rescale."""
    return Window(**encoding["window"]) if "window" in encoding else None


class Survey(NamedTuple):
    """What the choice of a window needs to know of a picture. NaN if the choice is not for it.

    Attributes:
      least: with ``most``, its values, less a few outliers.
      file_black: with ``file_white``, the window in its file.
      black: with ``white``, the window that it was shown through.
    """

    least: float = math.nan
    most: float = math.nan
    file_black: float = math.nan
    file_white: float = math.nan
    black: float = math.nan
    white: float = math.nan


@dataclasses.dataclass(frozen=True, eq=False)
class Scan:
    """Physical values, such as Hounsfield units, ``[height, width]``.

    Attributes:
      whole: the range of its format.
      suggested: the window in its file.
      relative: whether its values mean nothing beside another scan's, so that it keeps that window.
      inverted: whether high values are dark.
    """

    values: np.ndarray
    whole: Span
    suggested: Span | None = None
    relative: bool = False
    inverted: bool = False

    def _follows(self, window: Window) -> bool:
        return window.forced or not (self.relative and self.suggested)

    def _span(self, window: Window) -> Span:
        if span := (window.span if self._follows(window) else None) or self.suggested:
            return span
        return self.whole if self.fills_format() else spanning(*self._range())

    def _range(self) -> Span:
        step = math.ceil(math.sqrt(self.values.size / _MOST_SURVEYED))
        least, most = np.quantile(self.values[::step, ::step], [1e-4, 1 - 1e-4], method="nearest")
        return float(least), float(most)

    def fills_format(self) -> bool:
        """Whether the range of its format leaves it enough grey levels, or it is plain anyway."""
        least, most = self._range()
        return not 0 < most - least < (self.whole[1] - self.whole[0]) / 8

    def show(self, window: Window | None) -> np.ndarray:
        """As ``uint8``. With no window, over the whole range of its format."""
        black, white = self.whole if window is None else self._span(window)
        shown = to_bytes(self.values.astype(np.float32) - np.float32(black), white - black)
        return 255 - shown if self.inverted else shown

    def survey(self, window: Window) -> Survey:
        if not self._follows(window):
            return Survey()
        suggested = self.suggested or (math.nan, math.nan)
        return Survey(*self._range(), *suggested, *self._span(window))

    def content(self) -> bytes:
        """Equal for copies of one scan, however each is stored."""
        values = self.values.astype(np.float64) + 0.0  # Adding turns -0.0 into 0.0.
        # An 8-bit picture that was saved with 16 is a copy of its original.
        if values.min() >= 0 and values.max() <= 65535 and not (values % 257).any():
            return (values // 257).astype(np.uint8).tobytes()
        return values.tobytes()


def float_scan(values: np.ndarray) -> Scan:
    """Floats have no range but that of their values."""
    if not np.isfinite(values).all():
        raise Unreadable("some of its pixels are NaN or infinite; give them a value")
    return Scan(values, spanning(float(values.min()), float(values.max())))


def to_bytes(values: np.ndarray, white: float) -> np.ndarray:
    """Brightness from 0 to ``white``, as ``uint8``."""
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(np.clip(values * np.float32(255 / white), 0, 255)).astype(np.uint8)


def span_of(centre: float, width: float) -> Span:
    """DICOM's linear window (PS3.3, C.11.2.1.2), which counts whole values unless it is narrow."""
    return centre - width / 2, centre + width / 2 - (width >= 2)


def spanning(least: float, most: float) -> Span:
    """A round window that holds a range. Being round, it hardly depends on any one scan."""
    top = 2 ** math.ceil(math.log2(max(most, 0) + 1))
    if least >= 0 and top >= 256 and most - least > top / 4:
        return 0.0, top - 1.0
    step = 2 ** math.ceil(math.log2(most - least or 1)) / 8
    black = math.floor(least / step) * step
    return black, max(math.ceil(most / step) * step, black + step)
