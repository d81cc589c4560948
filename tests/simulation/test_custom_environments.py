"""User-defined environments."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from banditstats.reporting.write import build_document, encode_json
from tests.helpers import assert_mean_near

# With ties="first", `Greedy` plays the arm "old" at every step.
GREEDY_OPTIONS = {"horizon": 300, "checkpoints": 300, "ties": "first", "rng": 1}


class DecayingNovelty(bs.Environment):
    half_life: float = 100.0
    arms = ("old", "new")

    def mean(self, arm, step):
        return 0.4 if arm == 0 else 0.8 * 0.5 ** (step / self.half_life)


class ExponentialRewards(bs.Environment):
    true_means: tuple = (1.0, 3.0)
    arms = 2
    steady = True

    def mean(self, arm, step):
        return self.true_means[arm]

    def reward(self, arm, mean, luck):
        return -mean * math.log(luck.draw_uniform())


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [100, 30])
class TestNonstationaryStudy:
    @pytest.fixture
    def study(self, half_life):
        return bs.simulate(DecayingNovelty(half_life), bs.Greedy(), repetitions=500, **GREEDY_OPTIONS)

    def test_regret_is_against_best_arm_of_each_step(self, study, half_life):
        new_arm_means = 0.8 * 0.5 ** (np.arange(300) / half_life)
        np.testing.assert_allclose(study.curves.regret, (new_arm_means - 0.4).clip(0).cumsum())

    def test_reward_matches_mean_of_played_arm(self, study):
        assert_mean_near(study.runs.reward, 0.4 * 300)

    def test_summary_uses_final_best_arm_and_gives_no_growth_verdict(self, study):
        assert list(study.summary.loc[0, ["identified", "locked_share", "growth"]]) == [1, 0, "undetermined"]

    def test_unpickled_environment_gives_same_runs_uncompiled(self, study, half_life):
        environment = pickle.loads(pickle.dumps(DecayingNovelty(half_life)))
        uncompiled = bs.simulate(environment, bs.Greedy(), repetitions=2, compiled=False, **GREEDY_OPTIONS)
        pd.testing.assert_frame_equal(uncompiled.runs, study.runs[:2])

    def test_report_builds_and_json_names_environment(self, study):
        assert build_document(study).blocks
        assert "DecayingNovelty(" in encode_json(study)


@pytest.mark.slow
def test_rewards_follow_nonstationary_means():
    log = bs.simulate_log(DecayingNovelty(500), bs.Uniform(), horizon=2_000, rng=1, compiled=False)
    new_arm_log = log.query("arm == 'new'")
    residuals = new_arm_log.reward - 0.8 * 0.5 ** (new_arm_log.time / 500)
    assert_mean_near(residuals.iloc[:300], 0)
    assert_mean_near(residuals.iloc[-300:], 0)


@pytest.mark.slow
@pytest.mark.parametrize(("regret", "true_mean"), [(2, 1), (0, 3)])
def test_custom_rewards_follow_their_distribution(regret, true_mean):
    runs = bs.simulate(ExponentialRewards(), bs.Greedy(), horizon=1, repetitions=5_000, rng=1).runs
    rewards = runs.reward[runs.regret == regret]  # after one step, the regret identifies the arm
    assert stats.kstest(rewards, stats.expon(scale=true_mean).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_custom_rewards_are_unbounded_by_default():
    with pytest.raises(bs.InputError, match="between 0 and 1"):
        bs.simulate(ExponentialRewards(), bs.KLUCB(), horizon=9)


@pytest.mark.slow
def test_field_named_noise_keeps_its_value_when_compiled():
    class NormalRewards(bs.Environment):
        noise: float = 1.0
        arms = 2
        steady = True

        def mean(self, arm, step):
            return 0.0

        def reward(self, arm, mean, luck):
            return mean + self.noise * luck.draw_normal()

    environment = NormalRewards(5.0)
    compiled_log = bs.simulate_log(environment, bs.Uniform(), horizon=20, rng=1)
    uncompiled_log = bs.simulate_log(environment, bs.Uniform(), horizon=20, rng=1, compiled=False)
    np.testing.assert_allclose(compiled_log.reward, uncompiled_log.reward)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "needs a method mean"),
        ({"arms": (), "mean": lambda self, arm, step: 0.5}, "arms"),
        ({"mean": lambda self, arm, step: 2.0}, "The mean of arm 'A'"),
        ({"mean": lambda self, arm, step: step / 4}, "not between 0 and 1 at step 6"),
        ({"mean": lambda self, arm, step: np.random.rand()}, "luck.draw_uniform"),
        ({"mean": lambda self, arm, step: 0.5, "reward": lambda *_: math.nan}, "not a finite number"),
        # Only the mean of the arm that is never played is invalid.
        ({"mean": lambda self, arm, step: arm * step / 4}, "not between 0 and 1 at step 6"),
        ({"mean": lambda self, arm, step: math.nan if arm and step > 4 else 0.5}, "at step 6"),
    ],
)
def test_invalid_environment_is_reported(members, message):
    environment_class = type("InvalidEnvironment", (bs.Environment,), {"arms": 2} | members)
    with pytest.raises(bs.InputError, match=message):
        bs.simulate(environment_class(), bs.Greedy(), horizon=9, repetitions=1, ties="first", compiled=False)
