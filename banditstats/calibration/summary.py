"""Every number and fact of a set of A/A tests, as a record for messages and reports to read."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from banditstats.analysis.checks.findings import Check
from banditstats.calibration.rates import AddedLift, LiftRates, NullRates, Rate
from banditstats.calibration.runs import CopyResult
from banditstats.calibration.schemes import UnitKind

type RateName = Literal[
    "false_winner_rate", "coverage", "failed_check_rate", "power", "true_winner_rate", "ship_rate"
]


class NamedRate(NamedTuple):
    """One rate of one metric, over the copies that have `true_lift`."""

    name: RateName
    metric: str
    true_lift: float
    rate: Rate


@dataclasses.dataclass(frozen=True)
class CopyDesign:
    """How the copies were randomized.

    Attributes:
        unit_kind: What one draw assigns.
        unit_count: The number of those.
        assignment_count: The number of distinct copies that can be drawn. Infinity if it is large.
        unit_column: The log's unit or cluster column, if any.
        strata: The columns within whose values arms were drawn.
        is_by_time: Whether the copies follow changes of the allocation over time.
        is_by_propensity: Whether arms were drawn from logged propensities.
        is_within_unit: Whether each unit keeps its own arms, in another order.
        ignored_columns: Columns that shape the copies, and that the options hide from their analysis.
        equalized_arms: Those whose own effect on the first metric was removed first.
    """

    unit_kind: UnitKind
    unit_count: int
    assignment_count: float
    unit_column: str | None
    strata: Sequence[str]
    is_by_time: bool
    is_by_propensity: bool
    is_within_unit: bool
    ignored_columns: Sequence[str]
    equalized_arms: Sequence[str]


@dataclasses.dataclass(frozen=True)
class LiftedCopies:
    """The copies with an added effect, and their rates."""

    added: AddedLift
    results: Sequence[CopyResult]
    rates: LiftRates


@dataclasses.dataclass(frozen=True)
class AASummary:
    """The outcome of `simulate_aa_tests`.

    Attributes:
        metrics: Their names. The first decides.
        is_binary: Whether the first is a rate.
        control: The label of the control arm.
        variant: The label of the arm that the table of copies shows, and that gets any lift.
        variant_index: Into the log's arms.
        trial_count: Of the log.
        confidence_level: Of the analysis, and of the rates' intervals.
        is_monitored: Whether the analysis uses always-valid intervals.
        noninferiority: The relative loss that the analysis tolerates, if any.
        design: How the copies were randomized.
        unresolved_checks: The findings on the log itself that copies cannot reproduce.
        results: Of the copies without an effect.
        rates: Over those.
        lifted: None if no lift was requested.
    """

    metrics: Sequence[str]
    is_binary: bool
    control: str
    variant: str
    variant_index: int
    trial_count: int
    confidence_level: float
    is_monitored: bool
    noninferiority: float | None
    design: CopyDesign
    unresolved_checks: Sequence[Check]
    results: Sequence[CopyResult]
    rates: NullRates
    lifted: LiftedCopies | None

    @property
    def alpha(self) -> float:
        """The error rate that the analysis states."""
        return 1 - self.confidence_level

    @property
    def coverage(self) -> Rate:
        """The first metric's coverage: of the added lift if its true size is known, and otherwise of 0."""
        return (self.lifted and self.lifted.rates.coverage) or self.rates.coverages[0]

    def list_rates(self) -> list[NamedRate]:
        """Return every rate: first those without an effect, then those with the lift."""
        first_metric = self.metrics[0]
        rates = [NamedRate("false_winner_rate", first_metric, 0.0, self.rates.false_winner)]
        for metric, coverage in zip(self.metrics, self.rates.coverages, strict=True):
            rates.append(NamedRate("coverage", metric, 0.0, coverage))
        rates.append(NamedRate("failed_check_rate", first_metric, 0.0, self.rates.failed_check))
        has_ship_rate = self.noninferiority is not None  # otherwise shipping needs a winner
        if has_ship_rate:
            rates.append(NamedRate("ship_rate", first_metric, 0.0, self.rates.ship))
        if self.lifted is None:
            return rates
        lift_rates: dict[RateName, Rate | None] = {
            "power": self.lifted.rates.power,
            "true_winner_rate": self.lifted.rates.winner,
            "coverage": self.lifted.rates.coverage,
            "ship_rate": self.lifted.rates.ship if has_ship_rate else None,
        }
        lift = self.lifted.added.lift
        return rates + [
            NamedRate(name, first_metric, lift, rate) for name, rate in lift_rates.items() if rate
        ]
