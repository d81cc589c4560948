"""Replay of contextual strategies on a log whose propensities depend on the context."""

import numpy as np
import pytest

import banditstats as bs
from tests.context.population import CONTEXTS, ENVIRONMENT, MEANS

pytestmark = pytest.mark.slow

STRATEGIES = [bs.LinThompson(), bs.Uniform()]
LOG_ROW_COUNT = 6_000
REPLAY_HORIZON = 600  # the rows times the smallest propensity


def generate_personalized_log(seed):
    """Return a log in which phones mostly get arm B, and desktops rarely do."""
    rng = np.random.default_rng(seed)
    visitors = rng.integers(len(MEANS), size=LOG_ROW_COUNT)
    is_phone = (CONTEXTS.device == "phone").to_numpy()[visitors, None]
    probabilities = np.where(is_phone, [0.1, 0.8, 0.1], [0.5, 0.1, 0.4])
    arms = (rng.random((LOG_ROW_COUNT, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    steps = np.arange(LOG_ROW_COUNT)
    return CONTEXTS.iloc[visitors].assign(
        time=steps,
        arm=MEANS.columns[arms],
        propensity=probabilities[steps, arms],
        reward=(rng.random(LOG_ROW_COUNT) < MEANS.to_numpy()[visitors, arms]).astype(int),
    )


@pytest.mark.exhaustive
def test_replay_is_unbiased_and_its_interval_covers_simulated_reward():
    log_count = 24
    study = bs.simulate(ENVIRONMENT, STRATEGIES, horizon=REPLAY_HORIZON, repetitions=2_048, rng=0)
    expected = study.summary.reward.to_numpy() / REPLAY_HORIZON
    replays = [
        bs.replay(
            generate_personalized_log(seed), STRATEGIES, context=list(CONTEXTS), repetitions=16, rng=seed
        )
        for seed in range(log_count)
    ]
    estimates = np.array([replay.summary.mean_reward for replay in replays])
    lower_limits = np.array([replay.summary.low for replay in replays])
    upper_limits = np.array([replay.summary.high for replay in replays])
    standard_errors = estimates.std(axis=0, ddof=1) / np.sqrt(log_count)
    np.testing.assert_array_less(abs(estimates.mean(axis=0) - expected), 3.5 * standard_errors)
    assert ((lower_limits < expected) & (expected < upper_limits)).mean() > 0.85


def test_contextual_strategy_without_context_columns_is_rejected():
    with pytest.raises(bs.InputError, match="Name its columns"):
        bs.replay(generate_personalized_log(0), STRATEGIES)
