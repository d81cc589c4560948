"""Test a function that returns an arm, by how often it chooses each arm in generated states."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from banditstats.arrays import Array
from banditstats.auditing.thresholds import AUDIT_ALPHA
from banditstats.parity.case import EXACT_TOLERANCE, Measurement, compute_differences, get_strategy_tolerance
from banditstats.parity.states import BanditState, format_state
from banditstats.strategies import Strategy

# Frequencies are tested on a subset of the states. The others are only screened for impossible choices.
_TEST_CALL_COUNT = 1_000
_SCREEN_CALL_COUNT = 10
_MAX_MULTI_ARM_TEST_STATES = 24
_MAX_EXTRA_TEST_STATES = 4
# A state whose greedy arms have at least this probability is not worth a frequency test.
_DETERMINISTIC_PROBABILITY = 0.999


class _ArmGroup(NamedTuple):
    """Arms whose choices are counted together, and their total probability."""

    arm_indices: Array
    probability: float


class _ChoiceCount(NamedTuple):
    """How often one outcome occurred in a number of calls. `state` is None for a total over states."""

    outcome: str
    state: BanditState | None
    call_count: int
    observed: int
    probability: float

    @property
    def proportion(self) -> float:
        return self.observed / self.call_count


class _ChoiceSample(NamedTuple):
    """The choices of the R function in one state.

    Attributes:
        state: The state.
        groups: The greedy arms, followed by each other arm.
        counts: The number of choices of each arm, followed by the number of invalid results.
    """

    state: BanditState
    groups: list[_ArmGroup]
    counts: Array

    def count_outcomes(self) -> list[_ChoiceCount]:
        """Return the count of invalid results, followed by that of each group."""
        call_count = int(self.counts.sum())
        outcomes = [_ChoiceCount("no valid arm", self.state, call_count, self.counts[-1], probability=0)]
        for group in self.groups:
            outcome = "arm " + " or ".join(map(str, group.arm_indices + 1))
            observed = self.counts[group.arm_indices].sum()
            outcomes.append(_ChoiceCount(outcome, self.state, call_count, observed, group.probability))
        return outcomes


def _group_arms(strategy: Strategy, state: BanditState) -> list[_ArmGroup]:
    """Return the greedy arms, followed by each other arm. One group for tied arms accepts any tie rule."""
    probabilities = strategy.probabilities(**state)
    is_greedy = np.arange(len(probabilities)) == probabilities.argmax()
    if not strategy.traits.has_probability_formula:
        scores = strategy.scores(**state)
        is_argmax = np.isinf(scores.max()) or not strategy.softmax
        # If even the rule "first" gives uniform probabilities, the strategy ignores its scores here.
        if is_argmax and np.ptp(strategy.probabilities(**state, ties="first")) > 0:
            is_greedy |= compute_differences(scores, scores.max()) <= EXACT_TOLERANCE
    index_groups = [np.flatnonzero(is_greedy), *np.flatnonzero(~is_greedy)[:, None]]
    return [_ArmGroup(indices, min(probabilities[indices].sum(), 1)) for indices in index_groups]


def _take_evenly(indices: list[int], max_count: int) -> list[int]:
    return indices[:: len(indices) // max_count + 1]


def _select_test_states(groups_by_state: Sequence[Sequence[_ArmGroup]]) -> set[int]:
    """Return the indices of the states whose frequencies are tested."""
    random_indices = [
        index
        for index, groups in enumerate(groups_by_state)
        if groups[0].probability < _DETERMINISTIC_PROBABILITY
    ]
    # Three groups can reveal bugs that two cannot, so those states have priority.
    multi_arm_indices = [index for index in random_indices if len(groups_by_state[index]) > 2]
    return {
        *_take_evenly(multi_arm_indices or random_indices, _MAX_MULTI_ARM_TEST_STATES),
        *_take_evenly(random_indices, _MAX_EXTRA_TEST_STATES),
    }


def _find_impossible_choice(strategy: Strategy, samples: Sequence[_ChoiceSample]) -> _ChoiceCount | None:
    """Return the first outcome with probability 0 that occurred in `samples`."""
    for sample in samples:
        counts = sample.count_outcomes()
        if strategy.traits.has_probability_formula:  # quadrature may give 0 for a possible arm
            counts = counts[:1]
        for count in counts:
            if count.probability == 0 and count.observed:
                return count
    return None


def _pool_non_greedy_choices(samples: Sequence[_ChoiceSample]) -> _ChoiceCount:
    call_count = _TEST_CALL_COUNT * len(samples)
    greedy_count = sum(sample.counts[sample.groups[0].arm_indices].sum() for sample in samples)
    return _ChoiceCount(
        outcome="a non-greedy arm",
        state=None,
        call_count=call_count,
        observed=call_count - round(greedy_count),
        probability=float(np.mean([1 - sample.groups[0].probability for sample in samples])),
    )


def _build_mismatch(
    function_name: str, strategy: Strategy, count: _ChoiceCount, tolerance: float
) -> Measurement:
    location = "Over all states" if count.state is None else f"On {format_state(strategy, count.state)}"
    detail = (
        f"{location}, {function_name} returned {count.outcome} in {count.observed:,.0f} of"
        f" {count.call_count:,} calls, where its probability is {count.probability:.3g}."
    )
    return Measurement(count.probability, count.proportion, tolerance, detail)


def _test_frequencies(
    function_name: str, strategy: Strategy, samples: Sequence[_ChoiceSample], total_call_count: int
) -> Measurement:
    """Test each count and the pooled count against binomial limits, with a Bonferroni correction.

    A sum of counts with unequal probabilities varies less than a binomial, so its limits are conservative.
    """
    pooled_count = _pool_non_greedy_choices(samples)
    counts = [pooled_count, *(count for sample in samples for count in sample.count_outcomes())]
    call_counts = np.array([count.call_count for count in counts])
    proportions = np.array([count.proportion for count in counts])
    probabilities = np.array([count.probability for count in counts])
    tail_probability = AUDIT_ALPHA / len(counts) / 2
    tolerance = get_strategy_tolerance(strategy)
    low = (
        stats.binom.ppf(tail_probability, call_counts, np.maximum(probabilities - tolerance, 0)) / call_counts
    )
    high = (
        stats.binom.isf(tail_probability, call_counts, np.minimum(probabilities + tolerance, 1)) / call_counts
    )
    allowed_deviations = np.where(proportions > probabilities, high - probabilities, probabilities - low)
    failed_indices = np.flatnonzero((proportions < low) | (proportions > high))
    if len(failed_indices):
        worst_index = failed_indices[np.abs(proportions - probabilities)[failed_indices].argmax()]
        return _build_mismatch(
            function_name, strategy, counts[worst_index], max(allowed_deviations[worst_index], 0)
        )
    detectable_points = 100 * np.maximum(high - probabilities, probabilities - low)
    detail = (
        f"{function_name} has the expected choice frequencies in {total_call_count:,} calls, at an overall"
        f" significance level of {AUDIT_ALPHA:g}. It would have failed with a proportion that is"
        f" {detectable_points[1:].max():.1f} points off in any of {len(samples)} states, or with a proportion"
        f" of non-greedy choices that is {detectable_points[0]:.1f} points off overall."
    )
    return Measurement(
        python_values=pooled_count.probability,
        r_values=pooled_count.proportion,
        tolerance=allowed_deviations[0] + EXACT_TOLERANCE,
        detail=detail,
    )


def check_choice_frequencies(
    function_name: str,
    strategy: Strategy,
    states: Sequence[BanditState],
    count_choices: Callable[[list[int]], list[Array]],
) -> Measurement:
    """Return the comparison of an R function's choices with the probabilities of `strategy`.

    Args:
        function_name: The name of the R function, for messages.
        strategy: The strategy that it should implement.
        states: The states on which it is called.
        count_choices: Takes a number of calls for each state. Returns, for each state, the number of choices
            of each arm, followed by the number of invalid results.
    """
    groups_by_state = [_group_arms(strategy, state) for state in states]
    test_indices = _select_test_states(groups_by_state)
    call_counts = [
        _TEST_CALL_COUNT if index in test_indices else _SCREEN_CALL_COUNT for index in range(len(states))
    ]
    total_call_count = sum(call_counts)
    samples = list(map(_ChoiceSample, states, groups_by_state, count_choices(call_counts), strict=True))
    test_samples = [sample for index, sample in enumerate(samples) if index in test_indices]
    screen_samples = [sample for index, sample in enumerate(samples) if index not in test_indices]
    if impossible_choice := _find_impossible_choice(strategy, screen_samples):
        measurement = _build_mismatch(function_name, strategy, impossible_choice, tolerance=0)
    elif test_samples:
        measurement = _test_frequencies(function_name, strategy, test_samples, total_call_count)
    else:
        detail = (
            f"{function_name} chose as expected in all {total_call_count:,} calls, on {len(states)} states."
        )
        measurement = Measurement(python_values=0, r_values=0, tolerance=0, detail=detail)
    return measurement._replace(value_count=total_call_count)
