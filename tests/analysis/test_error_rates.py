"""False winners, coverage and power on simulated truth. A refusal never counts as a correct answer."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.analysis.analyze import build_results
from banditstats.analysis.pipeline import AnalyzedBatch
from benchmarks import calibration, decisions
from benchmarks.summed import analyze_sums
from benchmarks.truth import REWARD_MODELS, Scenario, build_count_table, build_row_table, simulate_conversions
from tests.helpers import CLICK_RATES, assert_rate_at_most, assert_same_analysis

pytestmark = pytest.mark.slow


def simulate_click_logs(scenario, log_count):
    rng = np.random.default_rng(0)
    hourly = scenario._replace(steps_per_hour=1)
    logs = simulate_conversions(hourly, log_count, rng).sample_logs(REWARD_MODELS["clicks"], rng)
    return [build_count_table(log) for log in logs]


def get_statuses(logs, **options):
    table = pd.concat(log.assign(log=index) for index, log in enumerate(logs))
    return bs.analyze(table, experiment="log", **options).verdicts.status


def assert_few_false_winners(statuses):
    assert_rate_at_most((statuses == "winner").mean(), len(statuses))
    assert_rate_at_most((statuses == "untrustworthy").mean(), len(statuses), 0.02)


@pytest.mark.parametrize(
    ("scenario", "reward"),
    [
        # The cost is proportional to day_count. Feedback and sparse strata need all the steps, whereas the
        # bias of pooling under a fixed schedule depends only on the number of trials.
        (Scenario("thompson", 10**8), "clicks"),
        (Scenario("ramp", 10**8, day_count=3), "returning revenue"),
        (Scenario("by context", 10**6, day_count=3), "revenue"),
        pytest.param(
            Scenario("rollout", 10**6, arm_count=5, day_count=3),
            "returning clicks",
            marks=pytest.mark.exhaustive,
        ),
        (Scenario("thompson floor", 400), "clicks"),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{value.design} {value.trial_count:.0e}",
)
def test_false_winners_and_coverage_meet_their_targets(scenario, reward):
    log_count = 2_000 // scenario.arm_count
    table = calibration.measure_error_rates(scenario._replace(steps_per_hour=1), log_count, 0, [reward])
    assert calibration.find_missed_targets(table).empty
    assert table.untrustworthy.max() < 0.05
    if scenario.trial_count > 400 and scenario.arm_count == 2:
        assert table.pooled_false_winners.min() > 0.25  # the logs do mislead a pooled analysis


@pytest.mark.parametrize("reward", REWARD_MODELS)
@pytest.mark.parametrize("design", ["thompson floor", "by context"])
def test_analysis_of_simulated_sums_equals_that_of_the_rows(design, reward):
    rng = np.random.default_rng(0)
    model = REWARD_MODELS[reward]
    [log] = simulate_conversions(Scenario(design, 6_000, arm_count=3, base_rate=0.2), 1, rng).sample_logs(
        model, rng
    )
    [batch] = analyze_sums([log], model, 3, has_propensity=True)
    [from_sums] = build_results([AnalyzedBatch(batch, segments=[])], {}).experiments.values()
    assert_same_analysis(from_sums, bs.analyze(build_row_table(log, model)))


def test_hundred_million_trials_through_the_reader_have_few_false_winners():
    logs = simulate_click_logs(Scenario("thompson floor", 10**8), 200)
    assert_few_false_winners(get_statuses(logs, count="n"))


@pytest.mark.exhaustive
def test_power_under_floored_thompson_sampling():
    assert min(calibration.measure_power(200, 0, batch=100)) > 0.8 - 3 * (0.8 * 0.2 / 200) ** 0.5


def test_rollout_that_is_declared_as_an_equal_split_is_still_stratified():
    logs = [log.drop(columns="propensity") for log in simulate_click_logs(Scenario("rollout", 10**6), 200)]
    assert_few_false_winners(get_statuses(logs, count="n", split="equal"))


def test_ramp_without_times_or_propensities_is_untrustworthy():
    logs = [
        log.drop(columns=["propensity", "time"]) for log in simulate_click_logs(Scenario("ramp", 10**6), 30)
    ]
    assert set(get_statuses(logs, count="n")) == {"untrustworthy"}


def test_one_missing_propensity_does_not_cause_false_winners():
    logs = simulate_click_logs(Scenario("ramp", 10**6), 200)
    logs = [log.assign(propensity=log.propensity.mask(log.index == 7)) for log in logs]
    assert_few_false_winners(get_statuses(logs, count="n"))


def test_contextual_propensities_are_used_as_weights():
    logs = simulate_click_logs(Scenario("by context", 10_000), 200)
    for log in logs:
        log["propensity_1"] = log.propensity.where(log.arm == 1, 1 - log.propensity)
        log["propensity_0"] = 1 - log.propensity_1
    assert_few_false_winners(get_statuses(logs, count="n"))
    assert set(get_statuses(logs[:10], count="n", propensity=False)) == {"winner"}
    incomplete = logs[0][(logs[0].arm == 0) | (logs[0].time % 2 == 0)].iloc[:, :5]
    assert bs.analyze(incomplete, count="n").verdict.status == "untrustworthy"


def simulate_two_agents(second_arms, seed):
    environments = (bs.Bernoulli(dict.fromkeys("ABC", 0.3)), bs.Bernoulli(dict.fromkeys(second_arms, 0.1)))
    first = bs.simulate_log(environments[0], bs.Thompson(0.05), horizon=3_000, rng=seed)
    second = bs.simulate_log(environments[1], bs.Thompson(0.05), horizon=3_000, rng=seed + 99)
    return pd.concat([first, second])


def test_concatenated_logs_of_two_agents_have_few_false_winners():
    assert_few_false_winners(get_statuses(simulate_two_agents("ABC", seed) for seed in range(90)))


def test_arm_that_one_of_two_agents_lacks_usually_fails_the_weight_check():
    statuses = get_statuses(simulate_two_agents("AB", seed) for seed in range(30))
    assert "winner" not in set(statuses)
    assert_rate_at_most((statuses != "untrustworthy").mean(), len(statuses), 0.1)


@pytest.mark.parametrize("is_greedy", [False, True])
def test_effect_that_reverses_never_makes_the_worse_arm_the_winner(is_greedy):
    rng = np.random.default_rng(0)
    rows = []
    for test in range(10):
        propensity = 0.5
        total_successes = np.ones(2)
        total_trials = np.full(2, 20.0)
        for step, progress in enumerate(np.linspace(0, 1, 200)):
            trials = rng.multinomial(10_000, [1 - propensity, propensity])
            successes = rng.binomial(trials, [0.05, 0.05 * (1.2 - 0.44 * progress)])
            total_successes += successes
            total_trials += trials
            [difference] = np.diff(total_successes / total_trials)
            preference = (
                np.sign(difference) if is_greedy else np.tanh(difference * total_trials.min() ** 0.5 * 4)
            )
            propensity = 0.5 + 0.45 * preference
            rows += [(test, step, *cell) for cell in zip("AB", successes, trials, strict=True)]
    log = pd.DataFrame(rows, columns=["test", "time", "arm", "reward", "n"])
    verdicts = bs.analyze(log, count="n", experiment="test").verdicts
    assert "B" not in set(verdicts.arm)
    assert "untrustworthy" not in set(verdicts.status)


@pytest.mark.parametrize("unit", [None, "window"])
def test_switchback_has_few_false_winners(unit):
    rng = np.random.default_rng(0)
    window = np.repeat(np.arange(48), 50)
    logs = []
    for _ in range(400):
        arm = rng.integers(2, size=48)[window]
        reward = rng.normal(size=48)[window] + rng.normal(0, 2, len(window))
        logs.append(pd.DataFrame({"time": window, "window": window, "arm": arm, "reward": reward}))
    assert_few_false_winners(get_statuses(logs, unit=unit))


def simulate_ramp_with_return_visits(seed, user_count=3_000):
    rng = np.random.default_rng(seed)
    first_time = np.sort(rng.random(user_count))
    arm = rng.random(user_count) < 0.05 + 0.9 * first_time
    engagement = rng.gamma(2, 0.5, user_count).clip(0, 3)
    user = np.repeat(np.arange(user_count), 1 + rng.poisson(6 * (1 - first_time)))
    is_return_visit = np.diff(user, prepend=-1) == 0
    time = first_time[user] + is_return_visit * rng.random(len(user)) * (1 - first_time[user])
    clicks = rng.random(len(user)) < engagement[user] * (0.05 + 0.25 * time)
    return pd.DataFrame({"time": time, "user_id": user, "arm": arm[user], "reward": clicks})


def test_return_visits_after_a_ramp_cause_few_false_winners():
    assert_few_false_winners(get_statuses(map(simulate_ramp_with_return_visits, range(200))))


def test_harm_is_rarely_claimed_among_eight_null_metrics():
    names = [f"other {index}" for index in range(8)]
    log = decisions.simulate_null_metrics(2_000, names, np.random.default_rng(0))
    verdicts = bs.analyze(log, reward=["reward", *names], count="n", experiment="test").verdicts
    assert_rate_at_most(verdicts.text.str.contains("does worse").mean(), 2_000, 0.05)


def test_arm_interval_covers_the_mean_of_skewed_rewards():
    row_index = np.arange(200_000)
    rewards = np.random.default_rng(0).lognormal(0, 2, len(row_index))
    log = pd.DataFrame({"test": row_index // 200, "arm": row_index % 2, "reward": rewards})
    arms = bs.analyze(log, experiment="test").arms
    is_covered = (arms.low < np.exp(2)) & (np.exp(2) < arms.high)
    assert_rate_at_most(1 - is_covered.mean(), len(arms), 0.07)


@pytest.mark.parametrize(("monitoring", "min_rate", "max_rate"), [(False, 0.15, 1), (True, 0, 0.05)])
def test_only_monitoring_controls_the_error_rate_over_twenty_looks(monitoring, min_rate, max_rate):
    successes = np.random.default_rng(0).binomial(500, 0.1, (500, 2, 20)).cumsum(axis=2)
    test, arm, look = np.indices(successes.shape).reshape(3, -1)
    log = pd.DataFrame(
        {"look": test * 20 + look, "arm": arm, "reward": successes.ravel(), "n": 500 * (look + 1)}
    )
    statuses = bs.analyze(log, count="n", experiment="look", monitoring=monitoring).verdicts.status.to_numpy()
    assert min_rate <= (statuses == "winner").reshape(500, 20).any(axis=1).mean() <= max_rate


def test_regret_interval_covers_the_true_regret():
    covered_count = 0
    for seed in range(40):
        log = bs.simulate_log(CLICK_RATES, bs.EpsilonGreedy(0.3), horizon=5_000, rng=seed)
        regret = bs.analyze(log).regret
        covered_count += regret.low <= log.arm.map({"A": 0.06, "B": 0.03, "C": 0}).sum() <= regret.high
        assert regret.by_arm.regret.sum() == pytest.approx(regret.estimate) == regret.curve.regret.iloc[-1]
    assert covered_count >= 35


def test_daily_looks_have_few_false_winners():
    rates = decisions.measure_daily_looks(0, 1_000, np.random.default_rng(0))
    assert_rate_at_most(rates["daily looks"], 1_000, 0.05)


def test_daily_looks_keep_most_of_the_power():
    rates = decisions.measure_daily_looks(decisions.LIFT, 500, np.random.default_rng(0))
    assert_rate_at_most(1 - rates["daily looks"], 500, 0.32)


def test_null_guardrails_rarely_block_a_winner():
    assert_rate_at_most(decisions.measure_guardrail_alarms(2_000, np.random.default_rng(0)), 2_000)


def test_fitted_prior_corrects_the_winners_curse():
    rates = decisions.measure_winners_curse(2_000, np.random.default_rng(0))
    assert_rate_at_most(1 - rates["shrunk coverage"], rates["significant"], 0.07)
    assert rates["unadjusted overstatement"] > 1.3 > rates["shrunk overstatement"] > 0.8
