"""The effect of each arm by age, which is the time since a unit's assignment."""

from typing import NamedTuple

from banditstats.arrays import Array
from banditstats.stats.intervals import Interval


class ExposureCurve(NamedTuple):
    """One metric of one experiment.

    Attributes:
        metric: Its name.
        ages: Increasing, in days if `is_dated` and otherwise in steps.
        is_dated: Whether the log's times are dates.
        difference: Each arm minus the control, on the events up to each age of the units that have reached
            it. The shape is (arm, age), with NaN for the control.
    """

    metric: str
    ages: Array
    is_dated: bool
    difference: Interval
