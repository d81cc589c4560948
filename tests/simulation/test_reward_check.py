"""The rewards of a user-defined environment must have the expectation that its `mean` returns."""

import math

import pytest

import banditstats as bs
from banditstats.simulation.options import create_jobs

pytestmark = pytest.mark.slow

# Reward distributions. They are integers because compiled parameters must be numbers.
SHIFTED, CLIPPED, LOGNORMAL, RARE_EVENT, PARETO, CONSTANT, CAPPED = range(7)


class ConfigurableRewards(bs.Environment):
    """One class for all cases, so that the check compiles once."""

    distribution: int
    parameter: float
    arms = ("small", "large")

    def mean(self, arm, step):
        return 1.0 + arm * (1 + step / 1_000)

    def reward(self, arm, mean, luck):
        if self.distribution == SHIFTED:  # opposite biases, which cancel over both arms
            return mean + luck.draw_normal() + self.parameter * (2 * arm - 1)
        if self.distribution == CLIPPED:
            return max(0.0, mean + self.parameter * luck.draw_normal())
        if self.distribution == LOGNORMAL:
            return mean * math.exp(self.parameter * (luck.draw_normal() - self.parameter / 2))
        if self.distribution == RARE_EVENT:
            return mean / self.parameter if luck.draw_uniform() < self.parameter else 0.0
        if self.distribution == PARETO:
            return mean * (1 - 1 / self.parameter) * luck.draw_uniform() ** (-1 / self.parameter)
        if self.distribution == CONSTANT:
            return mean * self.parameter
        return min(mean, self.parameter) + luck.draw_normal()


@pytest.mark.parametrize(
    ("distribution", "parameter"),
    [(SHIFTED, 0.1), (CLIPPED, 1), (CONSTANT, 1.01), (CONSTANT, 0), (CAPPED, 2.5)],
)
def test_biased_rewards_are_rejected(distribution, parameter):
    with pytest.raises(bs.InputError, match=r"reward\(\) averages .* but mean\(\) returns"):
        bs.simulate(ConfigurableRewards(distribution, parameter), bs.Uniform(), horizon=1_000, rng=1)


def test_biased_rewards_are_rejected_when_uncompiled():
    with pytest.raises(bs.InputError, match="averages"):
        bs.simulate_log(ConfigurableRewards(CONSTANT, 2), bs.Uniform(), horizon=9, rng=1, compiled=False)


@pytest.mark.parametrize(
    ("distribution", "parameter"),
    [(SHIFTED, 0), (CONSTANT, 1), (LOGNORMAL, 4), (RARE_EVENT, 1e-6), (PARETO, 1.1)],
)
def test_unbiased_rewards_are_accepted(distribution, parameter):
    jobs = create_jobs(
        ConfigurableRewards(distribution, parameter), bs.Uniform(), horizon=1_000, repetitions=1, rng=1
    )
    assert list(jobs) == ["Uniform"]


class UncompilableMean(bs.Environment):
    arms = ("small", "large")
    steady = True

    def mean(self, arm, step):
        return {"small": 1, "large": 2}[self.labels[arm]]

    def reward(self, arm, mean, luck):
        return 2 * mean * luck.draw_uniform()


def test_mean_of_stationary_environment_need_not_compile():
    assert list(create_jobs(UncompilableMean(), bs.Uniform(), horizon=9, repetitions=1, rng=1)) == ["Uniform"]
