"""A number with its interval."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A value with its 95% interval, where it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    def span(self, scale: float = 1.0) -> tuple[float, float]:
        if self.low is None or self.high is None:
            return scale * self.value, scale * self.value
        return scale * self.low, scale * self.high

    def bare_if_exact(self) -> "Estimate":
        """Without an interval that has no width."""
        return Estimate(self.value) if self.low == self.high else self
