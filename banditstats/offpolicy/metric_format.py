"""The formatting of a reward's estimates, which all off-policy messages and plots share."""

from typing import NamedTuple, SupportsFloat

from banditstats import formatting as fmt


class MetricFormat(NamedTuple):
    """How a result prints its reward.

    Attributes:
        name: The reward column.
        is_binary: Whether its mean is a rate, which is printed as a percentage.
        confidence_level: Of the result's intervals.
    """

    name: str
    is_binary: bool
    confidence_level: float

    @property
    def interval_label(self) -> str:
        """For example "95% interval"."""
        return f"{fmt.format_level(self.confidence_level)} interval"

    def format_mean(self, mean: float) -> str:
        """Return a mean reward that has no interval."""
        return fmt.format_number(mean, percent=self.is_binary)

    def format_estimate(
        self, mean: SupportsFloat, low: SupportsFloat, high: SupportsFloat
    ) -> tuple[str, str]:
        """Return a mean reward and its interval."""
        return fmt.format_estimate(mean, low, high, is_rate=self.is_binary)
