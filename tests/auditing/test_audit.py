"""The status, state and propensities of an audit of one agent."""

import json

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from benchmarks.auditing import STRATEGIES, simulate_and_audit
from tests.auditing.programs import RATES, create_epsilon_greedy_policy, create_ucb_policy, simulate_policy

pytestmark = pytest.mark.slow

ARMS = [1, 2, 3]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=str)
def test_simulated_log_passes_and_its_propensities_are_reconstructed(strategy):
    log, result = simulate_and_audit(strategy, seed=2, step_count=120, compiled=False)
    assert result.passes
    assert np.mean(np.abs(result.log.propensity - log.propensity) < 1e-6) > 0.9


def test_first_impossible_decision_is_reported_with_its_state():
    log = simulate_policy(create_ucb_policy())
    assert bs.audit(log, "ucb1").status == "agrees"
    row_index = 1_500
    expected_arm = log.arm[row_index]
    other_arm = expected_arm % len(ARMS) + 1
    log.loc[row_index, "arm"] = other_arm

    result = bs.audit(log, bs.UCB1())

    assert result.step == row_index + 1
    assert result.cause is None
    assert f"played arm {other_arm}, where the strategy plays arm {expected_arm}" in result.text
    earlier_rewards = log[:row_index].groupby("arm").reward
    expected_scores = earlier_rewards.mean() + np.sqrt(2 * np.log(row_index) / earlier_rewards.size())
    np.testing.assert_allclose(result.state.score, expected_scores)


@pytest.fixture(scope="module")
def first_tie_log():
    """Twenty runs of a UCB1 whose ties go to the first arm."""
    runs = [
        simulate_policy(create_ucb_policy(), step_count=100, seed=seed).assign(run=seed, t=range(100))
        for seed in range(20)
    ]
    return pd.concat(runs)


def test_shuffled_rows_are_ordered_by_run_and_step(first_tie_log):
    assert bs.audit(first_tie_log.sample(frac=1, random_state=0), bs.UCB1()).status == "agrees"


def test_tie_rule_is_inferred(first_tie_log):
    assert bs.audit(first_tie_log, bs.UCB1()).ties == "first"


def test_declared_tie_rule_passes_if_it_is_correct(first_tie_log):
    assert bs.audit(first_tie_log, bs.UCB1(), ties="first").status == "agrees"


def test_incorrect_tie_rule_is_the_cause_of_a_mismatch(first_tie_log):
    assert bs.audit(first_tie_log, bs.UCB1(), ties="random").cause == "ties"


def test_restarting_steps_without_a_run_column_are_rejected(first_tie_log):
    with pytest.raises(bs.InputError, match="start again at decision 101"):
        bs.audit(first_tie_log.drop(columns="run"), bs.UCB1())


def test_declared_batch_passes():
    assert bs.audit(simulate_policy(create_ucb_policy(), batch=30), bs.UCB1(), batch=30).status == "agrees"


def test_suggested_warmup_passes():
    warmup_rows = pd.DataFrame({"arm": [1, 1, 2, 2, 3, 3], "reward": [1, 1, 0, 0, 0, 0]})
    log = pd.concat([warmup_rows, pd.DataFrame({"arm": 1, "reward": np.tile([1, 0], 50)})])
    assert "warmup=6" in bs.audit(log, bs.EpsilonGreedy(0.0)).text
    assert bs.audit(log, bs.EpsilonGreedy(0.0), warmup=6).status == "agrees"


@pytest.mark.parametrize(
    ("strategy", "policy", "step_count"),
    [
        pytest.param(bs.EpsilonGreedy(0.1), create_epsilon_greedy_policy(epsilon=0), 60, id="random"),
        pytest.param(bs.UCB1(), create_ucb_policy(), 12, id="deterministic"),
    ],
)
def test_short_log_is_undetermined(strategy, policy, step_count):
    assert bs.audit(simulate_policy(policy, step_count), strategy, arms=ARMS).status == "undetermined"


def test_contextual_mismatch_without_population_is_undetermined():
    log = simulate_and_audit(bs.LinUCB(), seed=0, step_count=150, compiled=False).log
    log.loc[149, "age"] = 4_000  # changes the scale that the log implies
    result = bs.audit(log, bs.LinUCB(), context=["age", "site"], compiled=False)
    assert result.verdict.undetermined_reason == "unknown_scaling"


@pytest.fixture(scope="module")
def audit_with_incorrect_propensities():
    log = simulate_policy(create_epsilon_greedy_policy(epsilon=0.3), step_count=20_000)
    return bs.audit(log.assign(propensity=1 / 3), bs.EpsilonGreedy(0.3))


def test_incorrect_logged_propensities_are_reported(audit_with_incorrect_propensities):
    assert "not the strategy's" in audit_with_incorrect_propensities.remarks()[-1]


def test_evaluate_on_reconstructed_propensities_covers_the_true_rate(audit_with_incorrect_propensities):
    estimate = bs.evaluate(audit_with_incorrect_propensities.log, "1").estimates.iloc[-1]
    assert estimate.low < RATES[0] < estimate.high


def test_replay_on_reconstructed_propensities_gives_the_expected_reward(audit_with_incorrect_propensities):
    replay = bs.replay(audit_with_incorrect_propensities.log, bs.EpsilonGreedy(0.1), repetitions=8, rng=0)
    [mean_reward] = replay.summary.mean_reward
    assert mean_reward == pytest.approx(0.9 * RATES.max() + 0.1 * RATES.mean(), abs=0.04)


@pytest.fixture
def log_path(tmp_path):
    path = tmp_path / "log.csv"
    simulate_policy(create_epsilon_greedy_policy()).to_csv(path, index=False)
    return str(path)


def test_command_prints_json_and_saves_propensities(log_path, tmp_path, capsys):
    saved_path = tmp_path / "saved.csv"
    assert (
        main(["audit", log_path, "--strategy", "epsilon_greedy", "--save-log", str(saved_path), "--json"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["status"] == "agrees"
    assert pd.read_csv(saved_path).propensity.min() == pytest.approx(0.1 / 3)


def test_command_exits_with_1_and_reports_the_state_after_a_mismatch(log_path, tmp_path):
    report_path = tmp_path / "audit.html"
    assert main(["audit", log_path, "--strategy", "ucb1", "--arms", "1,2,3", "--out", str(report_path)]) == 1
    assert "The state at step" in report_path.read_text()
