"""Decide whether a log agrees with a strategy, differs from it or is undetermined."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.auditing.choice_model import TieRule
from banditstats.auditing.diagnosis import Diagnosis, diagnose_mismatch, select_search_prefix
from banditstats.auditing.fit import GoodnessOfFit, fit_hypothesis, try_fit_hypothesis
from banditstats.auditing.history import History
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.auditing.replay import replay_arm_statistics
from banditstats.auditing.thresholds import MIN_INFORMATIVE_DECISIONS, PROBABILITY_TOLERANCE
from banditstats.errors import InputError

# The relative error of single precision, which other programs may use.
ROUNDING_ERROR = 1e-6

# A random strategy counts as tested if the primary count would fail at this multiple of its expected value,
# or at this proportion of its trials.
_DETECTABLE_FACTOR = 3
_DETECTABLE_PROPORTION = 0.05
# A logged propensity may be a Monte Carlo estimate, so it may differ by this multiple of √(p(1 − p)).
_PROPENSITY_NOISE_FACTOR = 0.2
# An arm counts as one of the most probable arms if it has this proportion of the largest probability.
_MOST_PROBABLE_RATIO = 0.999

type Status = Literal["agrees", "differs", "undetermined"]
type UndeterminedReason = Literal["low_power", "numerical_instability", "unknown_scaling"]


class DecisionState(NamedTuple):
    """The strategy's state before one decision. Each array has shape (arm,)."""

    pulls: Array
    means: Array
    scores: Array
    probabilities: Array
    played_arm: int

    @property
    def most_probable_arms(self) -> Array:
        """The indices of the arms that the strategy is most likely to play."""
        return np.flatnonzero(self.probabilities >= _MOST_PROBABLE_RATIO * self.probabilities.max())


class PropensityMismatch(NamedTuple):
    """The number of logged propensities that differ from the strategy's, and the first of them."""

    row_count: int
    first_row_number: int  # in the source, counted from 1
    logged: float
    expected: float


@dataclasses.dataclass(frozen=True, eq=False)
class Verdict:
    """The findings of an audit of one agent.

    Attributes:
        fit: The tests of the declared strategy.
        undetermined_reason: Why the tests are inconclusive, if they are.
        diagnosis: The departure that explains a mismatch, if one was found.
    """

    fit: GoodnessOfFit
    undetermined_reason: UndeterminedReason | None = None
    diagnosis: Diagnosis | None = None

    @property
    def status(self) -> Status:
        """`agrees`, `differs` or `undetermined`."""
        if self.undetermined_reason:
            return "undetermined"
        return "agrees" if self.fit.passes else "differs"

    @property
    def tie_rule(self) -> TieRule | None:
        """The inferred tie rule of a log that passes."""
        return self.fit.model.tie_rule if self.fit.passes else None

    @cached_property
    def first_impossible_row(self) -> int | None:
        """The index in the history of the first impossible decision, unless the status is undetermined."""
        if self.undetermined_reason or not self.fit.is_impossible.any():
            return None
        return int(self.fit.is_impossible.argmax())

    @property
    def first_impossible_step(self) -> int | None:
        """That decision's step within its run, counted from 1."""
        if self.first_impossible_row is None:
            return None
        return int(self.fit.history.step_indices[self.first_impossible_row]) + 1

    @cached_property
    def first_impossible_state(self) -> DecisionState | None:
        """The strategy's state before that decision."""
        row_index = self.first_impossible_row
        if row_index is None:
            return None
        model = self.fit.model
        statistics = replay_arm_statistics(model.hypothesis, model.history, row_index)
        return DecisionState(
            pulls=statistics.pulls,
            means=statistics.means,
            scores=model.choices.scores[:, row_index],
            probabilities=model.probabilities[:, row_index],
            played_arm=int(model.history.trials.arm[row_index]),
        )

    @cached_property
    def propensity_mismatch(self) -> PropensityMismatch | None:
        """The logged propensities that differ from the strategy's, if the log passes and has any."""
        if not self.fit.passes:
            return None
        model = self.fit.model
        trials = model.history.trials
        expected = model.select_played(model.propensities)
        tolerance = PROBABILITY_TOLERANCE + _PROPENSITY_NOISE_FACTOR * np.sqrt(
            np.abs(expected * (1 - expected))
        )
        rows = np.flatnonzero(np.abs(trials.propensity - expected) > tolerance)
        if not len(rows):
            return None
        return PropensityMismatch(
            row_count=len(rows),
            first_row_number=int(trials.row_index[rows[0]]) + 1,
            logged=float(trials.propensity[rows[0]]),
            expected=float(expected[rows[0]]),
        )


def _generate_valid_variants(fit: GoodnessOfFit, is_horizon_declared: bool) -> Iterator[Hypothesis]:
    """Yield other implementations of the same strategy that are equally correct."""
    hypothesis = fit.hypothesis
    traits = hypothesis.strategy.traits
    if not is_horizon_declared and not traits.needs_horizon:
        yield dataclasses.replace(hypothesis, horizon=0)
    if hypothesis.batch > 1 or hypothesis.delay:
        yield dataclasses.replace(hypothesis, clock_counts_rewards=True)
    if traits.needs_propensities and not np.isnan(fit.history.trials.propensity).any():
        yield dataclasses.replace(hypothesis, propensity_source="log")


def fit_best_variant(hypothesis: Hypothesis, history: History, is_horizon_declared: bool) -> GoodnessOfFit:
    """Return the fit of `hypothesis`, or, if that fails, of an equally correct variant that passes."""
    declared_fit = fit_hypothesis(hypothesis, history)
    if declared_fit.passes:
        return declared_fit
    for variant in _generate_valid_variants(declared_fit, is_horizon_declared):
        # A prefix rejects most variants at a fraction of the cost.
        prefix_fit = try_fit_hypothesis(variant, select_search_prefix(declared_fit) or history)
        if prefix_fit and prefix_fit.passes:
            variant_fit = fit_hypothesis(variant, history)
            if variant_fit.passes:
                return variant_fit
    return declared_fit


def _is_numerically_unstable(fit: GoodnessOfFit) -> bool:
    """Return whether rounding errors alone could have changed the probabilities before the rejection."""
    if not fit.hypothesis.strategy.traits.needs_propensities:
        return False
    prefix = fit.history.take_prefix(fit.rows_until_rejection or 0)
    perturbed = fit_hypothesis(
        dataclasses.replace(fit.hypothesis, reward_perturbation=ROUNDING_ERROR), prefix
    )
    differences = perturbed.model.probabilities - fit.model.probabilities[:, : prefix.row_count]
    return bool(np.abs(differences).max() > PROBABILITY_TOLERANCE)


def _has_low_power(fit: GoodnessOfFit) -> bool:
    """Return whether the log is too short for even a gross departure to fail."""
    if not fit.model.is_random or not fit.counts:
        return fit.informative_decision_count < MIN_INFORMATIVE_DECISIONS
    test = fit.counts[0].test
    detectable_count = max(_DETECTABLE_FACTOR * test.expected[-1], _DETECTABLE_PROPORTION * test.trials[-1])
    return bool(test.high[-1] > detectable_count or test.high[-1] >= test.trials[-1])


def decide_verdict(fit: GoodnessOfFit, has_population: bool) -> Verdict:
    """Return the verdict. `has_population` says whether the scaling of contexts is known.

    Raises:
        InputError: The log fails, and has a column that may identify several agents.
    """
    strategy = fit.hypothesis.strategy
    if fit.passes:
        return Verdict(fit, undetermined_reason="low_power" if _has_low_power(fit) else None)
    if column := fit.history.ambiguous_agent_column:
        raise InputError(
            f"The log as a whole does not match {strategy.label}, and its column {column!r} may"
            f" identify several agents. Pass agent={column!r} to audit each, or agent=False if there is one.",
            agent=column,
        )
    if strategy.traits.is_contextual and not has_population:
        return Verdict(fit, undetermined_reason="unknown_scaling")
    if _is_numerically_unstable(fit):
        return Verdict(fit, undetermined_reason="numerical_instability")
    return Verdict(fit, diagnosis=diagnose_mismatch(fit))
