"""The parts of a plan, as plain records that its steps, messages and result share."""

import math
from typing import NamedTuple

from banditstats.data.filtering.report import FilterReport
from banditstats.data.provenance import Provenance
from banditstats.stats.power import NoninferiorityTest, TwoSampleTest
lazy from banditstats.data.events.report import JoinReport

MAX_SIMULATED_TRIALS = 20_000_000  # over all arms; a larger plan has only the fixed test
SECONDS_PER_DAY = 86_400


class Baseline(NamedTuple):
    """The reward under the control. Apart from `window_days`, the attributes after `std` need a past log.

    Attributes:
        mean: The rate or the mean.
        std: Of one trial, after adjustment for covariates. None for a Bernoulli reward.
        variance_reduction: The proportion of the variance that the covariates remove.
        daily_trials: Over all arms, if the log has dates.
        is_by_unit: Whether a trial is a unit with several rows.
        provenance: Where the log came from.
        metric: The name of the reward.
        filter_report: What `where` left out of the log.
        join_report: Set if the reward comes from events.
        window_days: How long after assignment a unit's reward is complete.
    """

    mean: float
    std: float | None
    variance_reduction: float | None = None
    daily_trials: float | None = None
    is_by_unit: bool = False
    provenance: Provenance | None = None
    metric: str = ""
    filter_report: FilterReport | None = None
    join_report: JoinReport | None = None
    window_days: float = 0.0


class ToleratedLoss(NamedTuple):
    """The relative loss that a non-inferiority test must rule out."""

    margin: float
    sign: int  # −1 if less is better


class SizedTest(NamedTuple):
    """A fixed-horizon test with its effect and sample sizes.

    Attributes:
        test: The comparison of the smallest variant with the control.
        difference: The effect, in the reward's units.
        sample_size: The trials of the smallest variant.
        sizes: The trials of each arm.
        daily_trials: Over all arms, if known.
        window_days: The wait for the last unit's reward.
    """

    test: TwoSampleTest
    difference: float
    sample_size: int
    sizes: dict[str, int]
    daily_trials: float | None
    window_days: float = 0.0

    @property
    def noninferiority(self) -> NoninferiorityTest | None:
        """The test, if it is of non-inferiority."""
        return self.test if isinstance(self.test, NoninferiorityTest) else None

    @property
    def variant_mean(self) -> float:
        """The mean of a variant that has the effect."""
        return self.test.control_mean + self.difference

    @property
    def lift(self) -> float:
        """The effect relative to the control's mean. NaN unless that is positive."""
        return self.difference / self.test.control_mean if self.test.control_mean > 0 else math.nan

    @property
    def power(self) -> float:
        """The probability of detecting the effect."""
        return self.test.compute_power(self.difference, self.sample_size)

    @property
    def total_size(self) -> int:
        """The trials of all arms."""
        return sum(self.sizes.values())

    @property
    def day_count(self) -> int | None:
        """The duration until the last window closes, if the daily traffic is known."""
        if not self.daily_trials:
            return None
        return math.ceil(self.total_size / self.daily_trials + self.window_days)


class DesignOutcome(NamedTuple):
    """A row of `Plan.designs`. Regret is in successes, and the other numbers are proportions of the runs."""

    design: str
    regret: float
    regret_low: float
    regret_high: float
    right_winner: float
    right_winner_low: float
    right_winner_high: float
    wrong_winner: float


class DesignComparison(NamedTuple):
    """The simulated outcomes of three ways to allocate the same traffic."""

    even_split: DesignOutcome
    explore_then_commit: DesignOutcome
    thompson: DesignOutcome

    @property
    def regret_saving(self) -> float:
        """The successes that Thompson sampling earns over an even split."""
        return self.even_split.regret - self.thompson.regret
