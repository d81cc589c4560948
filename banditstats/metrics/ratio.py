"""The ratio of two totals."""

import dataclasses

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError
from banditstats.metrics.base import Metric
from banditstats.metrics.caps import Cap, get_cap_levels, validate_cap
from banditstats.metrics.inputs import MetricInputs
from banditstats.metrics.mean import Average, Mean
from banditstats.metrics.selection import SELECTION_OPTIONS, SelectingMetric, validate_column
from banditstats.metrics.windows import WindowChoice


@dataclasses.dataclass(frozen=True, repr=False)
class Ratio(SelectingMetric):
    """One total over another, such as revenue per order or clicks per view.

    Args:
        numerator: A column, or a `Mean`, `Count`, `Conversion` or `Funnel`.
        denominator: The same.
        cap: Winsorize each of the two at its own quantiles, as `Mean` does.
        event: The event of each of the two that has none of its own.
        window: Likewise their window, as in `Mean`.
        table: Likewise their table.

    Raises:
        InputError: If the numerator or the denominator is another kind of metric, or an option is invalid.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.Ratio("revenue", bs.Count("purchase"), window="7d"))
        Ratio(revenue, Count(purchase), window='7d')
    """

    positional_count = 2

    numerator: str | Metric
    denominator: str | Metric
    cap: Cap | None = None
    _: dataclasses.KW_ONLY
    event: str | None = None
    window: WindowChoice | None = None
    table: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cap", validate_cap(self.cap))
        self._list_operands()

    def _resolve_operand(self, operand: str | Metric) -> Average:
        """Return `operand` as a metric, with the ratio's event, window and table where it has none."""
        if not isinstance(operand, Metric):
            validate_column("Each side of Ratio", operand)
            operand = Mean(operand)
        if not isinstance(operand, Average):
            raise InputError(f"Ratio divides columns, or Mean, Count, Conversion or Funnel, got {operand}.")
        inherited = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(operand)  # type: ignore[arg-type]
            if field.name in SELECTION_OPTIONS and getattr(operand, field.name) is None
        }
        return dataclasses.replace(operand, **inherited)  # type: ignore[type-var]

    def _list_operands(self) -> list[Average]:
        return [self._resolve_operand(self.numerator), self._resolve_operand(self.denominator)]

    @property
    def inputs(self) -> MetricInputs:
        """The values that it reads from each row."""
        inputs = (operand.inputs[0] for operand in self._list_operands())
        return tuple(item._replace(cap=item.cap or get_cap_levels(self.cap)) for item in inputs)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(operand.columns[0] for operand in self._list_operands())

    def value(self, *means: Array) -> Array:
        """Return the ratio of the two means."""
        return np.asarray(means[0] / means[1])

    def gradient(self, *means: Array) -> list[Array]:
        """Return the exact partial derivatives."""
        return [1 / means[1], -means[0] / means[1] ** 2]
