"""A figure of a report: panels that reflow on a page, and stand in rows in a file."""

import contextlib
import dataclasses
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import matplotlib.figure
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from jaxdgp.reports.render import text

INK, GREY = "#1c2330", "#667085"

# Inches. Margins are fixed because a layout engine would draw everything twice.
_WIDTH, _TOP, _BOTTOM, _RIGHT = 3.5, 0.56, 0.48, 0.16
_COLUMNS = 3

_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.edgecolor": "#98a2b3",
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titley": 1.0,  # Otherwise each drawing measures every label to place an empty title.
    "grid.color": "#e7eaef",
    "grid.linewidth": 0.6,
    "xtick.color": "#98a2b3",
    "ytick.color": "#98a2b3",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxdgp",
}


class Style(NamedTuple):
    """A colour and a marker, so that series differ in greyscale too. ``glyph`` is for HTML."""

    colour: str
    marker: str
    glyph: str


# The first seven are Okabe and Ito's colours, which most colour-blind readers tell apart.
STYLES = (
    Style("#0072b2", "o", "\N{BLACK CIRCLE}"),
    Style("#d55e00", "s", "\N{BLACK SQUARE}"),
    Style("#009e73", "^", "\N{BLACK UP-POINTING TRIANGLE}"),
    Style("#cc79a7", "D", "\N{BLACK DIAMOND}"),
    Style("#e69f00", "v", "\N{BLACK DOWN-POINTING TRIANGLE}"),
    Style("#222222", "P", "\N{HEAVY GREEK CROSS}"),
    Style("#56b4e9", "X", "\N{MULTIPLICATION X}"),
    Style("#882255", "*", "\N{BLACK STAR}"),
    Style("#999933", "<", "\N{BLACK LEFT-POINTING POINTER}"),
    Style("#332288", ">", "\N{BLACK RIGHT-POINTING POINTER}"),
    Style("#8c6d4f", "d", "\N{BLACK LOZENGE}"),
    Style("#888888", "o", "\N{BLACK CIRCLE}"),
)


def style(index: int) -> Style:
    """Past the last of `STYLES`, its colours come again with other markers."""
    turn, place = divmod(index, len(STYLES))
    return STYLES[(place + 2 * turn) % len(STYLES)]._replace(colour=STYLES[place].colour)


@dataclasses.dataclass(frozen=True)
class Panel:
    """One pair of axes. ``draw`` passes any user's text through `text.for_figure`.

    Attributes:
      height: of the axes, in inches.
      left: the room for the vertical axis's labels, in inches.
      legend: what the series are called. A figure shows its panels' legends once.
    """

    title: str
    draw: Callable[[Axes], None]
    subtitle: str = ""
    height: float = 1.9
    left: float = 0.7
    legend: Mapping[str, Style] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Figure:
    """Panels under one caption.

    Attributes:
      name: the stem of its files under ``figures/``.
      stamp: a warning that is drawn into the image, so that it travels with the file.
    """

    name: str
    caption: str
    panels: Sequence[Panel]
    stamp: str = ""

    @property
    def legend(self) -> dict[str, Style]:
        return {name: look for panel in self.panels for name, look in panel.legend.items()}


def to_svg(panel: Panel, stamp: str = "") -> bytes:
    """One panel alone, with its text left for the browser to set."""
    with _house_style():
        return _save(_compose([panel], {}, stamp), "svg")


def to_files(figure: Figure, formats: Sequence[str] = ("png", "pdf")) -> dict[str, bytes]:
    """The whole figure in each format. Equal figures give equal bytes."""
    with _house_style():
        canvas = _compose(figure.panels, figure.legend, figure.stamp)
        return {suffix: _save(canvas, suffix) for suffix in formats}


@contextlib.contextmanager
def _house_style() -> Iterator[None]:
    """Sets the user's matplotlibrc aside, and gives it back."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The browser has the glyphs of other scripts, even if matplotlib's font has not.
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not")
        yield


def _compose(
    panels: Sequence[Panel], legend: Mapping[str, Style], stamp: str
) -> matplotlib.figure.Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    row_height = _TOP + max(panel.height for panel in panels) + _BOTTOM
    longest = max(map(len, legend), default=0)
    legend_columns = max(1, int(columns * _WIDTH / (0.55 + 0.068 * min(longest, 40))))
    stamp_height = 0.2 if stamp else 0.0
    foot = stamp_height + (0.1 + 0.19 * math.ceil(len(legend) / legend_columns) if legend else 0.0)
    width, height = columns * _WIDTH, math.ceil(len(panels) / columns) * row_height + foot

    canvas = matplotlib.figure.Figure(figsize=(width, height))
    for index, panel in enumerate(panels):
        x, top = index % columns * _WIDTH, height - index // columns * row_height
        box = (
            (x + panel.left) / width,
            (top - _TOP - panel.height) / height,
            (_WIDTH - panel.left - _RIGHT) / width,
            panel.height / height,
        )
        panel.draw(axes := canvas.add_axes(box))
        # Left to matplotlib, these places would cost a measuring of every tick.
        axes.xaxis.set_label_coords(0.5, -0.26 / panel.height)
        axes.yaxis.set_label_coords((0.21 - panel.left) / (box[2] * width), 0.5)
        title, subtitle = text.shorten(panel.title, 40), text.shorten(panel.subtitle, 58)
        left = (x + 0.08) / width
        canvas.text(left, (top - 0.18) / height, text.for_figure(title), weight="bold", size=9.5)
        canvas.text(left, (top - 0.35) / height, text.for_figure(subtitle), color=GREY, size=8)
    if legend:
        canvas.legend(
            [Line2D([], [], color=s.colour, marker=s.marker, ls="") for s in legend.values()],
            [text.for_figure(text.shorten(name, 40)) for name in legend],
            loc="lower center",
            bbox_to_anchor=(0.5, stamp_height / height),
            ncols=legend_columns,
            handletextpad=0.1,
            columnspacing=1.2,
        )
    if stamp:
        canvas.text(0.08 / width, 0.06 / height, text.for_figure(stamp), color="#b42318", size=8)
    return canvas


def _save(canvas: matplotlib.figure.Figure, suffix: str) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix, {})
    if suffix == "pdf":
        # Letters become outlines. Publishers refuse Type 3 fonts, and to embed any other kind
        # takes longer than all the drawing.
        for each in canvas.findobj(Text):
            each.set_path_effects([patheffects.Normal()])
    buffer = io.BytesIO()
    canvas.savefig(buffer, format=suffix, dpi=160, metadata=undated)
    return buffer.getvalue()
