"""The contract that every built-in strategy meets, worked examples, and input validation."""

import dataclasses
import inspect
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import banditstats as bs
from banditstats.parity.cases.strategies import EXAMPLE_STRATEGIES
from banditstats.strategies import catalog
from tests.helpers import CLICK_RATES, assert_mean_near

CONTEXTUAL_EXAMPLES = [bs.LinUCB(), bs.LinThompson(), bs.LogisticUCB(), bs.LogisticThompson()]
FIRST_EXAMPLE_BY_NAME = {
    type(strategy).__name__: strategy for strategy in [*reversed(EXAMPLE_STRATEGIES), *CONTEXTUAL_EXAMPLES]
}
# tests/context simulates the contextual strategies.
CONTEXT_FREE_NAMES = [name for name, cls in catalog.STRATEGIES.items() if not cls.traits.is_contextual]
IDENTIFICATION_NAMES = ["TopTwoThompson", "SuccessiveHalving"]  # they keep playing both of two arms
REGRET_MINIMIZING_NAMES = [
    name for name in CONTEXT_FREE_NAMES if name not in ("Uniform", "Greedy", *IDENTIFICATION_NAMES)
]
TWO_ARM_HORIZON = 400


@pytest.fixture
def strategy(name):
    """Return the example of the strategy class `name`. It fails for a class without an example."""
    return FIRST_EXAMPLE_BY_NAME[name]


def simulate_two_arms(strategy, rates=(0.9, 0.1)):
    return bs.simulate(bs.Bernoulli(rates), strategy, horizon=TWO_ARM_HORIZON, repetitions=1_000, rng=1)


@pytest.mark.parametrize("name", catalog.STRATEGIES)
class TestDefinition:
    def test_class_is_exported(self, name, strategy):
        assert getattr(bs, name) is type(strategy)

    @pytest.mark.parametrize("heading", ["Source:", "Limits:", "Examples:"])
    def test_docstring_has_section(self, strategy, heading):
        assert heading in inspect.getdoc(strategy)

    def test_docstring_describes_every_parameter(self, strategy):
        docstring = inspect.getdoc(strategy)
        assert [name for name in strategy.parameters if f"\n    {name}: " not in docstring] == []

    def test_pickle_round_trip(self, strategy):
        assert pickle.loads(pickle.dumps(strategy)) == strategy

    def test_repr_round_trip(self, strategy):
        assert catalog.parse_strategy(repr(strategy)) == strategy

    def test_plain_data_round_trip(self, strategy):
        assert catalog.deserialize_definition(catalog.serialize_definition(strategy)) == strategy

    def test_instance_is_frozen(self, strategy):
        attribute_name = next(iter(strategy.parameters), "new_attribute")
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(strategy, attribute_name, 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTEXT_FREE_NAMES)
def test_simulation_is_symmetric_reproducible_and_finds_best_arm(name, strategy):
    """The checks share one test so that a parallel run compiles each strategy's kernels in one worker."""
    study = simulate_two_arms(strategy)
    assert_regret_is_independent_of_arm_order(strategy, study)
    assert study.runs.regret.between(0, 0.8 * TWO_ARM_HORIZON + 1e-9).all()
    if name in IDENTIFICATION_NAMES:
        assert study.summary.identified[0] == 1
    if name in REGRET_MINIMIZING_NAMES:
        assert study.summary.best_share[0] > 0.75
    assert_runs_are_independent_of_lane_count(strategy, CLICK_RATES)
    assert_runs_are_independent_of_lane_count(strategy, bs.Bernoulli(np.linspace(0.1, 0.7, 12)))
    assert_compiled_log_is_valid_and_matches_uncompiled(strategy)


def assert_regret_is_independent_of_arm_order(strategy, study):
    mirrored_study = simulate_two_arms(strategy, rates=(0.1, 0.9))
    assert_mean_near(study.runs.regret - mirrored_study.runs.regret, 0)


def assert_runs_are_independent_of_lane_count(strategy, environment):
    vectorized = bs.simulate(environment, strategy, horizon=150, repetitions=70, rng=2)
    single_lane = bs.simulate(environment, strategy, horizon=150, repetitions=3, rng=2)
    np.testing.assert_array_equal(vectorized.runs.regret[:3], single_lane.runs.regret)


def assert_compiled_log_is_valid_and_matches_uncompiled(strategy):
    environment = bs.Bernoulli([0.3, 0.5, 0.6])
    uncompiled_log = bs.simulate_log(environment, strategy, horizon=80, rng=3, compiled=False)
    compiled_log = bs.simulate_log(environment, strategy, horizon=80, rng=3)
    assert list(uncompiled_log.arm) == list(compiled_log.arm)
    np.testing.assert_allclose(compiled_log.filter(like="propensity_").sum(axis=1), 1)
    assert (compiled_log.propensity > 0).all()


@pytest.mark.slow
@given(
    example=st.sampled_from(EXAMPLE_STRATEGIES),
    counts=st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=2, max_size=6),
)
def test_probabilities_are_a_distribution_and_reverse_with_the_arms(example, counts):
    successes, failures = np.array(counts).T
    pulls = successes + failures
    means = successes / np.maximum(pulls, 1)
    memory = successes / 10
    probabilities = example.probabilities(means, pulls, memory=memory, horizon=2_000)
    assert probabilities.min() >= 0
    assert probabilities.sum() == pytest.approx(1)
    if not isinstance(example, bs.ExploreThenCommit):  # it plays the arms in index order
        mirrored = example.probabilities(means[::-1], pulls[::-1], memory=memory[::-1], horizon=2_000)
        np.testing.assert_allclose(mirrored[::-1], probabilities, atol=1e-9)


class TestWorkedExamples:
    MEANS = (0.03, 0.06, 0.05)
    PULLS = (100, 400, 50)

    def test_epsilon_greedy_probabilities(self):
        probabilities = bs.EpsilonGreedy(0.2).probabilities([0.1, 0.4, 0.3, 0], [1] * 4)
        np.testing.assert_allclose(probabilities, [0.05, 0.85, 0.05, 0.05])

    def test_ucb1_scores(self):
        np.testing.assert_allclose(bs.UCB1().scores(self.MEANS, self.PULLS), [0.385, 0.238, 0.552], atol=5e-4)

    def test_ucb1_plays_largest_score(self):
        assert list(bs.UCB1().probabilities(self.MEANS, self.PULLS)) == [0, 0, 1]

    def test_greedy_plays_largest_mean(self):
        assert list(bs.Greedy().probabilities(self.MEANS, self.PULLS)) == [0, 1, 0]

    def test_softmax_probabilities(self):
        probabilities = bs.Softmax(0.01).probabilities([0.02, 0.05, 0.08], [1] * 3)
        np.testing.assert_allclose(probabilities, [0.00236, 0.04731, 0.95033], atol=5e-6)


def test_softmax_does_not_overflow():
    assert list(bs.Softmax(0.001).probabilities([1000, 0], [1, 1])) == [1, 0]


def test_ties_first_selects_lowest_index():
    assert list(bs.Greedy().probabilities([1, 1], [1, 1], ties="first")) == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("explorer", [bs.EpsilonGreedy(1), bs.Exp3(1)], ids=str)
def test_exploration_rate_of_one_gives_uniform_allocation(explorer):
    study = bs.simulate(CLICK_RATES, explorer, horizon=1_000, repetitions=200, rng=1)
    standard_error = math.sqrt(1 / 3 * 2 / 3 / 200_000)
    np.testing.assert_allclose(study.allocation.share.tail(3), 1 / 3, atol=4 * standard_error)


@pytest.mark.slow
def test_exp3_weights_do_not_overflow_in_a_million_steps():
    study = bs.simulate(bs.Bernoulli([0, 1]), bs.Exp3(0.5), horizon=1_000_000, repetitions=2, rng=1)
    assert study.summary.regret[0] == pytest.approx(250_000, rel=0.01)


@pytest.mark.parametrize(
    ("schedule", "step", "expected"),
    [
        (bs.InverseSqrtDecay(2), 1, 1),
        (bs.InverseSqrtDecay(2), 16, 0.5),
        (bs.LinearDecay(1, 0.2, 5), 1, 1),
        (bs.LinearDecay(1, 0.2, 5), 3, 0.6),
        (bs.LinearDecay(1, 0.2, 5), 5, 0.2),
        (bs.LinearDecay(1, 0.2, 5), 99, 0.2),
        (bs.GeometricDecay(0.8, 0.5), 1, 0.8),
        (bs.GeometricDecay(0.8, 0.5), 3, 0.2),
    ],
    ids=str,
)
def test_schedule_counts_steps_from_one(schedule, step, expected):
    assert schedule.at(step) == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bs.EpsilonGreedy(2), "epsilon must be at least 0 and at most 1, got 2"),
        (lambda: bs.Softmax(math.nan), "temperature"),
        (lambda: bs.Exp3(0), "gamma"),
        (lambda: bs.Thompson(prior=3), "prior"),
        (lambda: bs.GradientBandit(0), "step"),
        (lambda: bs.TopTwoThompson(1.5), "beta"),
        (lambda: bs.SlidingWindowUCB(2.5), "window"),
        (lambda: bs.simulate(CLICK_RATES, bs.SlidingWindowUCB(3), horizon=9), "Increase window"),
        (lambda: bs.simulate(bs.Gaussian([0, 1]), bs.TsallisINF(), horizon=9), "between 0 and 1"),
        (lambda: bs.SuccessiveHalving().scores([0.1, 0.2], [1, 1]), "horizon"),
        (lambda: bs.UCB1().scores([0.1, 0.2], [1]), "pulls"),
        (lambda: bs.Exp3().scores([0.1, 0.2], [1, 1]), "history"),
        (lambda: bs.UCB1Normal().scores([5, 7], [90, 90]), "variances"),
        (lambda: bs.simulate(bs.Gaussian([0, 1]), bs.KLUCB(), horizon=9), "between 0 and 1"),
        (lambda: bs.simulate(CLICK_RATES, bs.Thompson(0.4), horizon=9), "floor"),
        (lambda: catalog.parse_strategy("ucb"), "Did you mean 'UCB"),
        (lambda: catalog.parse_strategy("UCB1(k=1)"), "parameter of UCB1 'k'"),
        (lambda: catalog.parse_strategy("Softmax"), "temperature"),
        (lambda: catalog.parse_strategy("UCB1(__import__('os'))"), "Unknown name"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(bs.InputError, match=message):
        call()
