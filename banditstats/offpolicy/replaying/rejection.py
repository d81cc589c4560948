"""Rejection sampling, which thins a log until every arm is equally likely in every row."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.summary import LogSummary
from banditstats.arrays import Array
from banditstats.data.trials import Trials
from banditstats.errors import InputError
from banditstats.offpolicy.logging_policy import has_informative_propensities
from banditstats.offpolicy.replaying import findings
from banditstats.stats.propensities import find_weight_sum_mismatch, format_weight_sum_mismatch

_MIN_MATCHED_ROWS = 100
_MIN_PROPENSITY_FLOOR = 0.02  # a smallest propensity of this size shows that the logging policy had a floor
_TRUNCATION_QUANTILE = 0.05  # of the propensities: the default level of a log without a floor
_MIN_VARIANCE_PER_TRIAL = 1e-3  # of a sum of weights, so that propensities of 1 are tested too


class RejectionSampler(NamedTuple):
    """Accepts a row with propensity e with probability min(level / e, 1).

    Attributes:
        trials: One row for each trial, in time order.
        level: The rejection level.
    """

    trials: Trials
    level: float

    @property
    def acceptance_probabilities(self) -> Array:
        """By row."""
        return np.asarray(np.minimum(self.level / self.trials.propensity, 1))

    @property
    def is_truncated(self) -> Array:
        """A mask of the rows whose propensity is below the level, which bias the replay."""
        return np.asarray(self.trials.propensity < self.level)

    @property
    def expected_match_count(self) -> float:
        """The rows that any strategy matches on average, if none is truncated."""
        return len(self.trials.arm) * self.level

    def compute_effective_sizes(self) -> Array:
        """Return each arm's effective sample size, with acceptance probabilities as weights."""
        weights = self.acceptance_probabilities
        return np.bincount(self.trials.arm, weights) ** 2 / np.bincount(self.trials.arm, weights**2)


def choose_rejection_level(trials: Trials, summary: LogSummary) -> float:
    """Return the smallest propensity, which is unbiased, unless it matches too few rows.

    If assignment depends on context, a higher level would drop whole segments, with unbounded bias. That
    dependence must also show in the remaining rows, since one outlying propensity can imitate it.
    """
    propensities = trials.propensity
    min_propensity = float(propensities.min())
    if min_propensity >= _MIN_PROPENSITY_FLOOR or min_propensity * len(propensities) >= _MIN_MATCHED_ROWS:
        return min_propensity
    quantile = float(np.quantile(propensities, _TRUNCATION_QUANTILE, method="lower"))
    is_retained = propensities >= quantile
    may_be_contextual = summary.allocation.method == "propensities" or summary.allocation.differs_by_block
    is_contextual = may_be_contextual and has_informative_propensities(
        trials.arm[is_retained], propensities[is_retained]
    )
    return min_propensity if is_contextual else quantile


def validate_weight_sums(sampler: RejectionSampler, design_effect: float) -> None:
    """Raise `InputError` unless each arm's inverse propensity weights sum to the number of trials."""
    trials = sampler.trials
    trial_count = len(trials.arm)
    weight_sums = np.bincount(trials.arm, trials.propensity**-1.0)
    squared_weight_sums = np.bincount(trials.arm, trials.propensity**-2.0)
    variances = np.maximum(squared_weight_sums - trial_count, _MIN_VARIANCE_PER_TRIAL * trial_count)
    # The `bias` check reports the shortfall of an arm with truncated rows, so it is not an error here.
    has_truncated_rows = np.bincount(trials.arm, sampler.is_truncated) > 0
    variances[has_truncated_rows & (weight_sums < trial_count)] = 0
    expected_sums = np.full(len(weight_sums), trial_count)
    if mismatch := find_weight_sum_mismatch(weight_sums, expected_sums, variances * design_effect):
        reason = format_weight_sum_mismatch(mismatch, trials.arms[mismatch.arm_index])
        raise InputError(
            f"This log cannot be replayed. {reason} Log a randomized strategy with a floor, such as"
            " Thompson(floor=0.05)."
        )


def check_match_count(sampler: RejectionSampler, matched_count: float) -> Check:
    """Return the `overlap` finding. `matched_count` is the lowest of the strategies' mean matched rows."""
    finding_type = findings.TooFewMatches if matched_count < _MIN_MATCHED_ROWS else findings.EnoughMatches
    return finding_type(
        matched_count=matched_count, trial_count=len(sampler.trials.arm), rejection_level=sampler.level
    )


def check_truncation(sampler: RejectionSampler) -> Check | None:
    """Return the `bias` finding, or None if no propensity is below the rejection level."""
    trials = sampler.trials
    is_truncated = sampler.is_truncated
    if not is_truncated.any():
        return None
    accepted_ratios = np.bincount(trials.arm, sampler.acceptance_probabilities) / sampler.expected_match_count
    truncated_arms = np.unique(trials.arm[is_truncated])
    arm_index = truncated_arms[accepted_ratios[truncated_arms].argmin()]
    return findings.TruncationBias(
        row_count=int(is_truncated.sum()),
        min_propensity=trials.propensity.min(),
        arm=trials.arms[arm_index],
        accepted_ratio=min(accepted_ratios[arm_index], 1),
    )
