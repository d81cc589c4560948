"""User-defined strategies: hooks, compilation and error messages."""

import importlib.util
import math
import random
import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.random import rand
from scipy import stats

import banditstats as bs
from tests.helpers import CLICK_RATES, assert_mean_near

BONUS_SCALE = math.sqrt(2)
GENERATOR = np.random.default_rng(0)


def simulate_regrets(strategy):
    return bs.simulate(CLICK_RATES, strategy, horizon=500, repetitions=64, rng=1).runs.regret


def simulate_uncompiled_log(strategy):
    return bs.simulate_log(bs.Bernoulli([0.2, 0.5, 0.8]), strategy, horizon=200, rng=1, compiled=False)


def compute_initial_probabilities(strategy):
    return strategy.probabilities([0, 0], [1, 1])


def compute_bonus(arm, round):
    return BONUS_SCALE * math.sqrt(math.log(round.t) / arm.pulls)


class CustomUCB1(bs.Strategy):
    """UCB1, written with a helper method, a helper function and a global constant."""

    weight: float = 1.0

    def score(self, arm, round):
        if arm.pulls == 0:
            return arm.untried()
        return self.compute_mean(arm) + self.weight * compute_bonus(arm, round)

    def compute_mean(self, arm):
        return arm.total / arm.pulls


@pytest.mark.slow
def test_custom_ucb_matches_builtin_and_recompiles_after_global_changes(monkeypatch):
    jitter = np.linspace(-1e-9, 1e-9, 64)  # keeps the standard error positive if all differences are 0
    assert_mean_near(simulate_regrets(CustomUCB1()) - simulate_regrets(bs.UCB1()) + jitter, 0)
    monkeypatch.setitem(globals(), "BONUS_SCALE", 0.0)
    np.testing.assert_array_equal(simulate_regrets(CustomUCB1()), simulate_regrets(bs.UCB1(c=0)))


class VarianceUCB(bs.Strategy):
    """The manual's example, which reads `arm.variance` without declaring `needs`."""

    c: float = 1.0

    def score(self, arm, round):
        if arm.pulls == 0:
            return arm.untried()
        log_time_per_pull = math.log(round.t) / arm.pulls
        return arm.mean + self.c * math.sqrt(2 * arm.variance * log_time_per_pull) + log_time_per_pull


class NestedVarianceUCB(bs.Strategy):
    """`VarianceUCB`, with the variance read in a nested function."""

    def score(self, arm, round):
        def get_variance():
            return arm.variance

        if arm.pulls == 0:
            return arm.untried()
        log_time_per_pull = math.log(round.t) / arm.pulls
        return arm.mean + math.sqrt(2 * get_variance() * log_time_per_pull) + log_time_per_pull


def simulate_gaussian_log(strategy):
    return bs.simulate_log(bs.Gaussian([0, 0.5], sd=[3, 1]), strategy, horizon=150, rng=1, compiled=False)


@pytest.mark.slow
def test_variance_is_available_without_declared_needs():
    log = simulate_gaussian_log(VarianceUCB())
    expected_arms = []
    for step in range(2, len(log)):
        rewards = log[:step].groupby("arm").reward
        log_time_per_pull = math.log(step) / rewards.size()
        scores = rewards.mean() + np.sqrt(2 * rewards.var(ddof=0) * log_time_per_pull) + log_time_per_pull
        expected_arms.append(scores.idxmax())
    assert list(log.arm[2:]) == expected_arms


def test_variance_is_available_in_nested_function():
    expected = simulate_gaussian_log(VarianceUCB())
    pd.testing.assert_frame_equal(simulate_gaussian_log(NestedVarianceUCB()), expected)


class CustomExp3(bs.Strategy):
    softmax = True

    def score(self, arm, round):
        return arm.memory

    def explore(self, round):
        return 0.3

    def remember(self, arm, round, reward, propensity):
        return arm.memory + 0.3 * reward / propensity / round.arms


class CustomDiscountedUCB(bs.Strategy):
    def score(self, arm, round):
        return arm.mean + 0.5 * math.sqrt(math.log(round.pulls) / arm.pulls) if arm.pulls else arm.untried()

    def retention(self):
        return 0.9


@pytest.mark.parametrize(
    ("custom", "builtin"),
    [(CustomExp3(), bs.Exp3(0.3)), (CustomDiscountedUCB(), bs.DiscountedUCB(0.9, c=0.5))],
    ids=str,
)
def test_hooks_reproduce_builtin_strategy(custom, builtin):
    pd.testing.assert_frame_equal(simulate_uncompiled_log(custom), simulate_uncompiled_log(builtin))


def test_helper_method_named_correction_does_not_make_strategy_contextual():
    class Smoothed(bs.Strategy):
        def score(self, arm, round):
            return arm.mean + self.correction(arm)

        def correction(self, arm):
            return 1 / (1 + arm.pulls)

    assert list(Smoothed().scores([0.25, 0.5], [1, 3])) == [0.75, 0.75]


@pytest.mark.slow
def test_draw_in_nested_function_gets_monte_carlo_propensities():
    class NoisyIndex(bs.Thompson):  # overriding `score` invalidates the inherited `top_chances`
        def score(self, arm, round):
            def draw_noise():
                return arm.draw_normal()

            return arm.position + draw_noise()

    expected = stats.norm.cdf(1 / math.sqrt(2))
    log = bs.simulate_log(bs.Bernoulli([0.1, 0.2]), NoisyIndex(), horizon=3_000, rng=1)
    assert_mean_near(log.arm == "B", expected)
    assert_mean_near(log.propensity_B, expected)
    assert_mean_near((log.arm == "A") / log.propensity, 1)
    assert NoisyIndex().probabilities([0.1, 0.2], [1, 1], rng=1)[1] == pytest.approx(expected, abs=0.055)


@pytest.mark.parametrize("run", [simulate_regrets, simulate_uncompiled_log, compute_initial_probabilities])
@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda: np.random.rand(), id="numpy_attribute"),
        pytest.param(lambda: rand(), id="imported_function"),
        pytest.param(lambda: random.random(), id="random_module"),
        pytest.param(lambda: GENERATOR.random(), id="global_generator"),
        pytest.param(lambda: (lambda: np.random.default_rng().random())(), id="nested_function"),
    ],
)
def test_external_random_generator_is_rejected(draw, run):
    class Unseeded(bs.Strategy):
        def score(self, arm, round):
            return draw()

    with pytest.raises(bs.InputError, match=r"arm\.draw_uniform"):
        run(Unseeded())


class ArmMemory(NamedTuple):
    last_reward: float = 1.0
    idle_steps: float = 0.0


class RunMemory(NamedTuple):
    max_lower_bound: float = 0.0
    failure_count: float = 0.0


class StatefulElimination(bs.Strategy):
    """Uses every memory and sweep hook. It eliminates dominated arms, and rotates among the others."""

    arm_memory = ArmMemory()
    run_memory = RunMemory()
    needs = ()

    def compute_radius(self, arm):
        return 1 / math.sqrt(arm.pulls) if arm.pulls else math.inf

    def begin_sweep(self, round):
        return RunMemory(-math.inf, round.memory.failure_count)

    def visit_arm(self, arm, round):
        lower_bound = arm.mean - self.compute_radius(arm)
        return RunMemory(max(round.memory.max_lower_bound, lower_bound), round.memory.failure_count)

    def stays_on(self, arm, round):
        return arm.mean + self.compute_radius(arm) >= round.memory.max_lower_bound

    def score(self, arm, round):
        return arm.memory.idle_steps + arm.memory.last_reward * (round.memory.failure_count % 4)

    def remember(self, arm, round, reward, propensity):
        return ArmMemory(reward, arm.memory.idle_steps)

    def remember_every(self, arm, round, outcome):
        idle_steps = 0.0 if arm.position == outcome.arm else arm.memory.idle_steps + 1
        return ArmMemory(arm.memory.last_reward, idle_steps)

    def remember_run(self, round, outcome):
        return RunMemory(round.memory.max_lower_bound, round.memory.failure_count + 1 - outcome.reward)


ELIMINATION_ARMS = bs.Bernoulli([0.1, 0.7, 0.3, 0.8])
ELIMINATION_OPTIONS = {"horizon": 300, "ties": "first", "rng": 1}


@pytest.mark.slow
def test_memory_and_sweep_hooks_match_reference_loop():
    log = bs.simulate_log(ELIMINATION_ARMS, StatefulElimination(), compiled=False, **ELIMINATION_OPTIONS)
    played_arms = list(log.arm.map("ABCD".index))
    pulls, successes, idle_steps = np.zeros((3, 4))
    last_rewards = np.ones(4)
    is_active = np.ones(4, bool)
    expected_arms = []
    for arm, reward in zip(played_arms, log.reward, strict=True):
        means = successes / pulls.clip(1)
        radii = np.where(pulls, pulls.clip(1) ** -0.5, np.inf)
        is_active &= means + radii >= (means - radii)[is_active].max()
        scores = idle_steps + last_rewards * ((pulls - successes).sum() % 4)
        expected_arms.append(np.where(is_active, scores, -1).argmax())
        pulls[arm] += 1
        successes[arm] += reward
        last_rewards[arm] = reward
        idle_steps += 1
        idle_steps[arm] = 0
    assert played_arms == expected_arms
    assert not is_active[0]
    assert is_active[3]


@pytest.mark.slow
def test_memory_and_sweep_hooks_give_same_runs_when_compiled():
    strategy = StatefulElimination()
    log = bs.simulate_log(ELIMINATION_ARMS, strategy, compiled=False, **ELIMINATION_OPTIONS)
    uncompiled = bs.simulate(ELIMINATION_ARMS, strategy, repetitions=3, compiled=False, **ELIMINATION_OPTIONS)
    compiled = bs.simulate(ELIMINATION_ARMS, strategy, repetitions=64, **ELIMINATION_OPTIONS)
    pd.testing.assert_frame_equal(compiled.runs[:3], uncompiled.runs)
    assert uncompiled.runs.reward[0] == log.reward.sum()


def test_explain_accepts_named_tuple_memory():
    explanation = bs.explain(
        StatefulElimination(),
        means=[0.1, 0.8, 0.8],
        pulls=[99] * 3,
        memory=[ArmMemory(1, 9), ArmMemory(1, 0), ArmMemory(0, 2)],
        run_memory=RunMemory(failure_count=3),
    )
    assert list(explanation.state.score) == [-np.inf, 3, 2]
    assert list(explanation.state.probability) == [0, 1, 0]


class UniformFromPosition(bs.Uniform):
    min_position: float

    def stays_on(self, arm, round):
        return arm.position >= self.min_position


def test_exploration_excludes_eliminated_arms():
    log = simulate_uncompiled_log(UniformFromPosition(1))
    assert set(log.arm) == {"B", "C"}
    assert set(log.propensity) == {0.5}
    assert set(log.propensity_A) == {0}


def test_last_arm_is_never_eliminated():
    assert set(simulate_uncompiled_log(UniformFromPosition(9)).arm) == {"C"}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"needs": (), "score": lambda self, arm, round: arm.variance}, r"needs = \(\)"),
        ({"visit_arm": lambda self, arm, round: math.nan}, "NaN from visit_arm"),
        ({"begin_sweep": lambda *_: 0.0, "wants_sweep": lambda *_: True}, r"after [\d,]+ sweeps"),
    ],
)
def test_invalid_hook_is_reported(members, message):
    strategy_class = type("InvalidStrategy", (bs.Greedy,), members)
    with pytest.raises(bs.InputError, match=message):
        simulate_uncompiled_log(strategy_class())


@pytest.mark.slow
def test_uncompilable_hook_is_reported_and_runs_uncompiled():
    steps = []

    class Recording(bs.Strategy):
        def score(self, arm, round):
            steps.append(round.t)
            return arm.mean

    message = r"(?s)Recording\(\) cannot be compiled.*steps\.append.*compiled=False"
    with pytest.raises(bs.InputError, match=message):
        simulate_regrets(Recording())
    bs.simulate(CLICK_RATES, Recording(), horizon=4, repetitions=1, compiled=False)
    assert steps == [0] * 3 + [1] * 3 + [2] * 3 + [3] * 3


class MisspelledField(bs.Strategy):
    def score(self, arm, round):
        return arm.maen


class DividesByZeroPulls(bs.Strategy):
    def score(self, arm, round):
        return arm.total / arm.pulls


class MissingScore(bs.Strategy):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (MisspelledField(), "Unknown attribute 'maen'"),
        (DividesByZeroPulls(), "NaN at step 1"),
        (MissingScore(), "needs a method score"),
    ],
    ids=str,
)
def test_invalid_score_is_reported_when_compiled(strategy, message):
    with pytest.raises(bs.InputError, match=message):
        simulate_regrets(strategy)


@pytest.fixture
def lazy_module(tmp_path):
    """Return a module of strategies whose lazy imports are still unresolved."""
    source = """
        lazy import math
        lazy from random import random
        import banditstats as bs

        class CountBonus(bs.Strategy):
            def score(self, arm, round):
                return arm.mean + 1 / math.sqrt(1 + arm.pulls)

        class Unseeded(bs.Strategy):
            def score(self, arm, round):
                return random()
    """
    path = tmp_path / "lazy_strategies.py"
    path.write_text(textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.slow
def test_lazily_imported_module_is_compiled(lazy_module):
    environment = bs.Bernoulli([0.2, 0.6])
    compiled_log = bs.simulate_log(environment, lazy_module.CountBonus(), horizon=50, rng=1)
    uncompiled_log = bs.simulate_log(environment, lazy_module.CountBonus(), horizon=50, rng=1, compiled=False)
    assert list(compiled_log.arm) == list(uncompiled_log.arm)


def test_lazily_imported_random_generator_is_rejected(lazy_module):
    with pytest.raises(bs.InputError, match="rng does not seed"):
        simulate_uncompiled_log(lazy_module.Unseeded())
