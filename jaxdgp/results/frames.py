"""Results that show themselves as tables in a notebook. pandas is loaded only when they do."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from jaxdgp.results.rows import ResultRow, SummaryRow

if TYPE_CHECKING:
    import pandas as pd

MEASURE_COLUMNS = ("metric", "slice", "value", "ci_low", "ci_high")
_NUMBERS = ("value", "mean", "ci_low", "ci_high")


def frame_of(rows: Iterable[object], columns: Sequence[str]) -> "pd.DataFrame":
    """The fields of some named tuples. A bound that is None becomes NaN."""
    import pandas as pd

    frame = pd.DataFrame(
        [[getattr(row, name) for name in columns] for row in rows], columns=columns
    )
    return frame.astype({name: float for name in columns if name in _NUMBERS})


def as_html(frame: "pd.DataFrame", most_rows: int = 60) -> str:
    """A table for a notebook, less the columns that are blank throughout."""
    shown = frame.loc[:, ~(frame.isna() | (frame == "")).all()] if len(frame) else frame
    table = shown.head(most_rows).to_html(index=False, na_rep="", float_format="{:.3f}".format)
    more = f"<p>The first {most_rows} of {len(frame):,} rows. <code>to_frame()</code> has all.</p>"
    return table + more * (len(frame) > most_rows)


class RunValues(dict[str, float]):
    """What `jaxdgp.train` returns: the value of each metric, slices aside."""

    _rows: Sequence[ResultRow] = ()

    @classmethod
    def of(cls, rows: Sequence[ResultRow]) -> "RunValues":
        values = cls((row.metric, row.value) for row in rows if not row.slice)
        values._rows = rows
        return values

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric and slice, with its 95% interval."""
        return frame_of(self._rows, MEASURE_COLUMNS)

    def _repr_html_(self) -> str:
        return as_html(frame_of((row for row in self._rows if not row.slice), MEASURE_COLUMNS))


class Summary(list[SummaryRow]):
    """What `jaxdgp.run_study` returns: the rows of ``summary.csv``."""

    def to_frame(self) -> "pd.DataFrame":
        """The same rows and columns."""
        return frame_of(self, SummaryRow._fields)

    def _repr_html_(self) -> str:
        """The means, with a row for each metric and a column for each method."""
        if not self:
            return as_html(self.to_frame())
        frame = self.to_frame()
        frame["method"] = (frame["method"] + " " + frame["variant"]).str.strip()
        keys = [
            "metric",
            *(k for k in ("dataset", "target", "selection") if frame[k].nunique() > 1),
        ]
        wide = frame.pivot_table("mean", keys, "method", sort=False)
        return as_html(wide.rename_axis(columns=None).reset_index())
