"""A quantile, from the proportions of values below some knots. Those are means, so strata and units apply."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from banditstats.arrays import Array, ArrayOrFloat, safe_divide
from banditstats.errors import validate_choice, validate_float
from banditstats.metrics.inputs import MetricInput, MetricInputs
from banditstats.metrics.selection import SelectingMetric, validate_column
from banditstats.metrics.windows import WindowChoice


class _Bracket(NamedTuple):
    """Two adjacent points of the distribution function, and the position of a level between them."""

    lower_index: Array
    upper_index: Array
    fraction: Array


def _find_bracket(proportions: list[Array], level: ArrayOrFloat) -> _Bracket:
    """`proportions` are those below and at most each knot in turn, so a tied value is a step."""
    cdf = np.maximum.accumulate(np.stack(proportions, axis=-1), axis=-1)
    level = np.asarray(level)[..., None]
    upper_index = (cdf < level - 1e-13).sum(axis=-1, keepdims=True).clip(1, cdf.shape[-1] - 1)
    lower = np.take_along_axis(cdf, upper_index - 1, -1)
    upper = np.take_along_axis(cdf, upper_index, -1)
    fraction = safe_divide(level - lower, upper - lower, 1).clip(0, 1)
    return _Bracket(upper_index[..., 0] - 1, upper_index[..., 0], fraction[..., 0])


@dataclasses.dataclass(frozen=True, repr=False)
class Quantile(SelectingMetric):
    """A quantile, as R's `quantile(type = 1)`.

    Its confidence interval is Woodruff's: that of the proportion below it, mapped through the distribution.

    Args:
        column: The column of values.
        q: The level, such as 0.5 for the median or 0.95 for the p95.
        per: "event" takes the quantile of single events, with an interval that is clustered by unit. "unit"
            takes that of each unit's sum. By default "event", unless `analyze` has per="unit".
        event: Read only the events of this name.
        window: When events count, as in `Mean`.
        table: The key in `events` of the table to read.

    Raises:
        InputError: If `q` is not between 0 and 1, or `per` or `window` is invalid.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.Quantile("revenue", 0.9, per="unit", window="7d"))
        Quantile(revenue, 0.9, per=unit, window='7d')
    """

    positional_count = 2

    column: str
    q: float
    _: dataclasses.KW_ONLY
    per: Literal["event", "unit"] | None = None
    event: str | None = None
    window: WindowChoice | None = None
    table: str | None = None
    # The analysis sets these two: whether `per` resolves to the values of events, and the knots.
    reads_events: bool = dataclasses.field(default=False, repr=False, compare=False)
    knots: tuple[float, ...] = dataclasses.field(default=(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_column("Quantile", self.column)
        object.__setattr__(self, "q", validate_float("q", self.q, above=0, below=1))
        if self.per is not None:
            validate_choice("per of Quantile", self.per, ("event", "unit"))

    @property
    def columns(self) -> tuple[str, ...]:
        """The one column."""
        return (self.column,)

    @property
    def inputs(self) -> MetricInputs:
        """Indicators of the column at knots near the quantile."""
        if not self.reads_events and not self.has_selection:
            return (MetricInput(self.column, quantile=self.q),)
        event_input = self.select_events("values" if self.reads_events else "sum", self.column)
        return (MetricInput(event_input.name, quantile=self.q, event_input=event_input),)

    def bind_knots(self, knots: Array) -> Quantile:
        """Return the metric for an experiment whose indicators are at `knots`."""
        return dataclasses.replace(self, knots=tuple(knots.tolist()))

    def _interpolate(self, proportions: list[Array], level: ArrayOrFloat) -> Array:
        bracket = _find_bracket(proportions, level)
        points = np.repeat(self.knots, 2)
        lower = points[bracket.lower_index]
        upper = points[bracket.upper_index]
        return np.where(np.isnan(proportions[0]), np.nan, lower + bracket.fraction * (upper - lower))

    def value(self, *means: Array) -> Array:
        """Return the quantile, interpolated between the knots."""
        return self._interpolate(list(means), self.q)

    def gradient(self, *means: Array) -> list[Array]:
        """Return the gradient on the scale of proportions, at the nearer knot."""
        bracket = _find_bracket(list(means), self.q)
        nearer_index = np.where(bracket.fraction < 0.5, bracket.lower_index, bracket.upper_index)
        return [np.where(nearer_index == index, -1.0, 0.0) for index in range(len(means))]

    def compute_slope(self, means: list[Array], half_width: Array) -> Array:
        """Return the slope of the steeper side, so that an interval among ties includes the next value."""
        estimate = self._interpolate(means, self.q)
        rise_above = self._interpolate(means, self.q + half_width) - estimate
        rise_below = estimate - self._interpolate(means, self.q - half_width)
        return safe_divide(np.maximum(rise_above, rise_below), half_width, 0)
