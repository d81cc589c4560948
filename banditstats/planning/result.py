"""The result of `plan`."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.checks.row_filter import format_filtered_rows
from banditstats.data.provenance import Provenance
from banditstats.planning import messages
from banditstats.planning.records import (
    MAX_SIMULATED_TRIALS,
    Baseline,
    DesignComparison,
    DesignOutcome,
    SizedTest,
)
from banditstats.results import Columns, Result, TextTable, table_property
lazy from banditstats.analysis.event_checks import check_events

_CURVE_POINT_COUNT = 40


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """A fixed test's sample size, power and effect, and a comparison with bandits. `plan` returns it.

    Attributes:
        settings: The arguments of the call.

    Examples:
        >>> import banditstats as bs
        >>> result = bs.plan(0.1, difference=0.1, split={"old": 2, "new": 1}, daily=50)
        >>> result.sizes, result.total, result.days
        ({'old': 288, 'new': 144}, 432, 9)
    """

    baseline: Baseline
    sized_test: SizedTest
    comparison: DesignComparison | None  # None if nothing was simulated
    confidence_level: float
    settings: Mapping[str, object]

    exported_attributes = (
        "base_rate",
        "sd",
        "lift",
        "difference",
        "sample_size",
        "sizes",
        "total",
        "days",
        "power",
        "saving",
        "designs",
        "curve",
        "settings",
    )

    @property
    def origin(self) -> Provenance | None:
        """Where the past log came from, if there is one."""
        return self.baseline.provenance

    @property
    def base_rate(self) -> float:
        """The control's rate or mean."""
        return self.baseline.mean

    @property
    def sd(self) -> float | None:
        """The standard deviation of one trial; None for a rate."""
        return self.baseline.std

    @property
    def saving(self) -> float | None:
        """The proportion of the trials that the covariates save; None without covariates."""
        return self.baseline.variance_reduction

    @property
    def difference(self) -> float:
        """The effect, in the reward's units."""
        return self.sized_test.difference

    @property
    def lift(self) -> float:
        """The effect, relative to the control's mean."""
        return self.sized_test.lift

    @property
    def power(self) -> float:
        """The probability of detecting the effect."""
        return self.sized_test.power

    @property
    def sample_size(self) -> int:
        """The number of trials of the smallest variant."""
        return self.sized_test.sample_size

    @property
    def sizes(self) -> dict[str, int]:
        """The number of trials of each arm."""
        return self.sized_test.sizes

    @property
    def total(self) -> int:
        """The number of trials of all arms."""
        return self.sized_test.total_size

    @property
    def days(self) -> int | None:
        """The duration, if the daily traffic is known."""
        return self.sized_test.day_count

    @table_property
    def curve(self) -> Columns:
        """The power curve up to twice the planned size, with the columns sample_size and power."""
        sample_sizes = np.linspace(0, 2 * self.sample_size, _CURVE_POINT_COUNT + 1)[1:]
        powers = [
            self.sized_test.test.compute_power(self.difference, sample_size) for sample_size in sample_sizes
        ]
        return {"sample_size": sample_sizes, "power": np.array(powers)}

    @table_property
    def designs(self) -> Columns:
        """Each design's simulated regret, and how often it names the right winner and a wrong one."""
        outcomes = self.comparison or ()
        return {field: [getattr(outcome, field) for outcome in outcomes] for field in DesignOutcome._fields}

    @property
    def headline(self) -> str:
        """The size, effect and power of the fixed test."""
        return messages.format_headline(self.sized_test, is_by_unit=self.baseline.is_by_unit)

    def build_tables(self) -> list[TextTable]:
        """Return the table of designs, if they were simulated."""
        return (
            [messages.build_design_table(self.comparison, self.confidence_level)] if self.comparison else []
        )

    def remarks(self) -> list[str]:
        """Return the notes on left-out rows, events, covariates, units and bandits."""
        remarks = []
        if self.baseline.filter_report:
            remarks.append(format_filtered_rows(self.baseline.filter_report))
        if self.baseline.join_report:
            checks = check_events(self.baseline.join_report)
            remarks += [format_check(check) for check in checks if check.status != "pass"]
        if self.saving is not None:
            remarks.append(messages.format_covariate_saving(self.saving, self.total / (1 - self.saving)))
        if self.baseline.is_by_unit:
            remarks.append(messages.UNIT_DURATION_REMARK)
        if self.comparison:
            remarks.append(messages.format_bandit_tradeoff(self.comparison))
        elif self.total > MAX_SIMULATED_TRIALS and self.sd is None and not self.sized_test.noninferiority:
            remarks.append(messages.SIMULATION_LIMIT_REMARK)
        return remarks
