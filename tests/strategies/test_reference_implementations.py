"""Stateful strategies against reference implementations that share no code with the engine.

Arrays have shape (arm,).
"""

import math
from typing import NamedTuple

import numpy as np
import pytest

import banditstats as bs
from banditstats.engine.trace import trace_decisions
from banditstats.simulation.options import create_jobs

pytestmark = pytest.mark.slow

BERNOULLI_ARMS = bs.Bernoulli([0.2, 0.5, 0.35, 0.45, 0.1])
GAUSSIAN_ARMS = bs.Gaussian([4, 4.6, 3, 4.4, 5], sd=[1, 2, 1, 1, 3])
HORIZON = 100

parametrize_batch_and_delay = pytest.mark.parametrize(("batch", "delay"), [(1, 0), (4, 9)])


class Observation(NamedTuple):
    played: np.ndarray  # one-hot
    reward: float


def compute_argmax_probabilities(scores):
    """Return equal probabilities for the largest scores along the last axis."""
    is_largest = scores == scores.max(axis=-1, keepdims=True)
    return is_largest / is_largest.sum(axis=-1, keepdims=True)


class ReferenceStrategy:
    """The counts and sums that every reference implementation keeps."""

    def __init__(self, strategy, environment):
        self.strategy = strategy
        self.is_binary = environment.binary
        self.arm_count = len(environment.labels)
        self.plays = np.zeros(self.arm_count)
        self.pulls = np.zeros(self.arm_count)
        self.totals = np.zeros(self.arm_count)
        self.sums_of_squares = np.zeros(self.arm_count)
        self.memory = np.zeros(self.arm_count)
        self.is_active = np.ones(self.arm_count, bool)
        self.observations = []
        self.rng = np.random.default_rng(0)

    @property
    def means(self):
        return self.totals / np.maximum(self.pulls, 1)

    def compute_probabilities(self):
        return compute_argmax_probabilities(self.compute_scores())

    def update(self, played, reward, propensity):
        self.observations.append(Observation(played=played, reward=reward))
        self.pulls += played
        self.totals += played * reward
        self.sums_of_squares += played * reward**2


class ReferenceGradientBandit(ReferenceStrategy):
    """Sutton and Barto, equation 2.12. A delayed reward uses the probabilities of the latest decision."""

    def compute_scores(self):
        return self.memory

    def compute_probabilities(self):
        self.latest_probabilities = np.exp(self.memory) / np.exp(self.memory).sum()
        return self.latest_probabilities

    def update(self, played, reward, propensity):
        baseline = self.totals.sum() / len(self.observations) if self.observations else reward
        self.memory += self.strategy.step * (reward - baseline) * (played - self.latest_probabilities)
        super().update(played, reward, propensity)


class ReferenceSlidingWindowUCB(ReferenceStrategy):
    """Garivier and Moulines, with c for their B·√ξ. Of arms outside the window, the least played is first."""

    def compute_scores(self):
        window = self.observations[-self.strategy.window :]
        self.pulls = sum((played for played, _ in window), np.zeros(self.arm_count))
        self.totals = sum((played * reward for played, reward in window), np.zeros(self.arm_count))
        with np.errstate(all="ignore"):
            bonuses = self.strategy.c * np.sqrt(np.log(len(window)) / self.pulls)
            forced_scores = np.where(self.plays == 0, np.inf, 1e300 - 1e286 * self.plays)
            return np.where(self.pulls > 0, self.means + bonuses, forced_scores)


class ReferenceTsallisINF(ReferenceStrategy):
    """Zimmert and Seldin: w = 4·(η·(L − x))⁻² with η = 2/√t. Bisection finds the normalizer x."""

    def compute_scores(self):
        learning_rate = 2 / math.sqrt(self.plays.sum() + 1)
        high = self.memory.min()
        low = high - 2 * math.sqrt(self.arm_count) / learning_rate
        for _ in range(50):
            normalizer = (low + high) / 2
            weights = 4 / (learning_rate * (self.memory - normalizer)) ** 2
            if weights.sum() > 1:
                high = normalizer
            else:
                low = normalizer
        return weights

    def compute_probabilities(self):
        return self.compute_scores()

    def update(self, played, reward, propensity):
        self.memory += played * (1 - reward) / propensity
        super().update(played, reward, propensity)


class ReferenceSuccessiveHalving(ReferenceStrategy):
    """Karnin, Koren and Somekh, but ranking by all rewards so far."""

    stage = 1

    def compute_scores(self):
        stage_count = math.ceil(math.log2(self.arm_count))
        while len(self.observations) * stage_count >= self.stage * HORIZON:
            shuffled_arms = self.rng.permutation(np.flatnonzero(self.is_active))
            ranked_arms = sorted(shuffled_arms, key=lambda arm: self.means[arm])
            self.is_active[ranked_arms[: len(ranked_arms) // 2]] = False
            self.stage += 1
        return np.where(self.is_active, -self.plays, -np.inf)


class ReferenceTopTwoThompson(ReferenceStrategy):
    """T3C of Shang and others, with their Gaussian transportation cost on the posteriors' moments."""

    def sample_posterior(self, draw_count):
        """Return the posterior means and variances, and draws of shape (draw, arm)."""
        shape = (draw_count, self.arm_count)
        if self.is_binary:
            a = 1 + self.totals
            b = 1 + self.pulls - self.totals
            return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1)), self.rng.beta(a, b, shape)
        pulls = np.maximum(self.pulls, 1)
        arm_variances = self.sums_of_squares / pulls - self.means**2
        pooled_variance = max((arm_variances * pulls).sum() / max(len(self.observations), 1), 1e-12)
        exceeds_pooled = arm_variances > pooled_variance * (1 + 8 / pulls)
        variances = np.where(exceeds_pooled, arm_variances, pooled_variance) / pulls
        return self.means, variances, self.rng.normal(self.means, np.sqrt(variances), shape)

    def estimate_probabilities(self, draw_count):
        """Return the probabilities, averaged over `draw_count` draws of the leader."""
        means, variances, samples = self.sample_posterior(draw_count)
        is_forced = (self.plays < 2) | (self.pulls == 0)
        if not self.is_binary and is_forced.any():
            return compute_argmax_probabilities(np.where(is_forced, -self.plays, -np.inf))
        leaders = compute_argmax_probabilities(samples)
        leads = (leaders * means).sum(axis=-1, keepdims=True) - means
        leader_variances = (leaders * variances).sum(axis=-1, keepdims=True)
        costs = np.maximum(leads, 0) ** 2 / (2 * (leader_variances + variances))
        challengers = compute_argmax_probabilities(np.where(leaders > 0, -np.inf, -costs))
        return (self.strategy.beta * leaders + (1 - self.strategy.beta) * challengers).mean(axis=0)


def replay_log(reference, log, batch, delay):
    """Yield each step of `log`, with `reference` in its state before that step.

    It learns from the logged propensities: with its own, the rounding errors of Tsallis-INF would grow.
    """
    played = np.eye(reference.arm_count)[log.arm.map("ABCDE".index)]
    for step in range(len(log)):
        observed_count = step - step % batch - delay
        for row in range(len(reference.observations), observed_count):
            reference.update(played[row], log.reward[row], log.propensity[row])
        yield step
        reference.plays += played[step]


@parametrize_batch_and_delay
@pytest.mark.parametrize(
    ("reference_class", "strategy", "environment"),
    [
        (ReferenceGradientBandit, bs.GradientBandit(0.3), BERNOULLI_ARMS),
        (ReferenceGradientBandit, bs.GradientBandit(), GAUSSIAN_ARMS),
        (ReferenceSlidingWindowUCB, bs.SlidingWindowUCB(25), BERNOULLI_ARMS),
        (ReferenceSlidingWindowUCB, bs.SlidingWindowUCB(12, c=2), GAUSSIAN_ARMS),
        (ReferenceTsallisINF, bs.TsallisINF(), BERNOULLI_ARMS),
        # Gaussian means never tie, so no elimination is random.
        (ReferenceSuccessiveHalving, bs.SuccessiveHalving(), GAUSSIAN_ARMS),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_scores_and_probabilities_match_at_every_step(reference_class, strategy, environment, batch, delay):
    options = {"horizon": HORIZON, "rng": 1, "batch": batch, "delay": delay, "compiled": False}
    log = bs.simulate_log(environment, strategy, **options)
    [job] = create_jobs(environment, strategy, repetitions=1, **options).values()
    reference = reference_class(strategy, environment)
    expected_scores = []
    expected_probabilities = []
    for _ in replay_log(reference, log, batch, delay):
        expected_scores.append(reference.compute_scores().copy())
        expected_probabilities.append(reference.compute_probabilities())
    np.testing.assert_allclose(trace_decisions(job).scores, expected_scores, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(log.filter(like="propensity_"), expected_probabilities, atol=1e-9)
    assert (log.propensity > 0).all()


@parametrize_batch_and_delay
@pytest.mark.parametrize("environment", [BERNOULLI_ARMS, GAUSSIAN_ARMS], ids=["bernoulli", "gaussian"])
def test_top_two_propensities_match_monte_carlo(environment, batch, delay):
    strategy = bs.TopTwoThompson(0.6)
    draw_count = 20_000
    stride = 9
    options = {"horizon": HORIZON, "rng": 1, "batch": batch, "delay": delay, "compiled": False}
    log = bs.simulate_log(environment, strategy, **options)
    reference = ReferenceTopTwoThompson(strategy, environment)
    expected = [
        reference.estimate_probabilities(draw_count)
        for step in replay_log(reference, log, batch, delay)
        if step % stride == 0
    ]
    max_standard_error = 0.3 / math.sqrt(draw_count)  # one draw's probability lies in [0, 0.6]
    np.testing.assert_allclose(
        log.filter(like="propensity_")[::stride], expected, atol=4 * max_standard_error
    )


@pytest.mark.parametrize("ties", ["random", "first"])
def test_top_two_play_frequencies_match_propensities_when_challengers_tie(ties):
    """Within the first batch all arms have the same posterior, so each has a propensity of 1/5."""
    options = {"horizon": 600, "batch": 600, "rng": 1, "ties": ties, "compiled": False}
    log = bs.simulate_log(BERNOULLI_ARMS, bs.TopTwoThompson(), **options)
    standard_error = math.sqrt(0.2 * 0.8 / 600)
    np.testing.assert_allclose(log.propensity, 0.2, atol=1e-3)
    np.testing.assert_allclose(log.arm.value_counts(normalize=True), 0.2, atol=4 * standard_error)
