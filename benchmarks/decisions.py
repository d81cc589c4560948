"""Error rates of decisions on simulated truth: python -m benchmarks.decisions [EXPERIMENTS]."""

import sys

import numpy as np
import pandas as pd

import banditstats as bs

DAY_COUNT = 14
BASE_RATE = 0.1
LIFT = 0.1


def measure_daily_looks(lift: float, test_count: int, rng: np.random.Generator) -> dict[str, float]:
    """Return how often any of 14 looks names a winner, and how often one look at the end does.

    The tests are sized so that one look has a power of 80% at `LIFT`.
    """
    daily_trials = bs.plan(BASE_RATE, lift=LIFT, repetitions=0).sample_size // DAY_COUNT + 1
    successes = rng.binomial(daily_trials, [BASE_RATE, BASE_RATE * (1 + lift)], (test_count, DAY_COUNT, 2))
    test, day, arm = np.indices(successes.shape).reshape(3, -1)
    log = pd.DataFrame({"test": test, "day": day, "arm": arm, "reward": successes.ravel(), "n": daily_trials})

    def find_winners(day_count: int, monitoring: bool | int) -> np.ndarray:
        result = bs.analyze(log[log.day < day_count], count="n", experiment="test", monitoring=monitoring)
        return (result.verdicts.status == "winner").to_numpy()

    planned_size = 2 * daily_trials * DAY_COUNT
    looks = [find_winners(day_count, planned_size) for day_count in range(1, DAY_COUNT + 1)]
    return {"daily looks": np.any(looks, axis=0).mean(), "one look": find_winners(DAY_COUNT, False).mean()}


def simulate_null_metrics(test_count: int, names: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """Return tests whose variant doubles the reward, and has no effect on the rates `names`."""
    test, arm = np.indices((test_count, 2)).reshape(2, -1)
    log = pd.DataFrame({"test": test, "arm": arm, "n": 5_000, "reward": 400 + 400 * arm})
    log[names] = rng.binomial(5_000, BASE_RATE, (len(log), len(names)))
    return log


def measure_guardrail_alarms(test_count: int, rng: np.random.Generator) -> float:
    """Return how often a clear winner is blocked by one of eight guardrails on which the arms are equal."""
    names = [f"guardrail {index}" for index in range(8)]
    log = simulate_null_metrics(test_count, names, rng)
    return (bs.analyze(log, guardrails=names, count="n", experiment="test").verdicts.action != "ship").mean()


def simulate_monitored_guardrail(
    error_lift: float, test_count: int, rng: np.random.Generator, *, is_planned: bool = True
) -> float:
    """Return how often a variant ships over 14 daily looks, if it raises errors by `error_lift`.

    The variant raises a 10% conversion rate by a tenth. The error rate is 5%, on 3,000 daily trials an arm.
    """
    daily_trials = 3_000
    shape = (test_count, DAY_COUNT, 2)
    test, day, arm = np.indices(shape).reshape(3, -1)
    log = pd.DataFrame({"test": test, "day": day, "arm": arm, "n": daily_trials})
    log["reward"] = rng.binomial(daily_trials, [BASE_RATE, BASE_RATE * (1 + LIFT)], shape).ravel()
    log["errors"] = rng.binomial(daily_trials, [0.05, 0.05 * (1 + error_lift)], shape).ravel()
    monitoring = 2 * daily_trials * DAY_COUNT if is_planned else True
    ship_count = 0
    for last_day in range(DAY_COUNT):
        if log.empty:
            break
        result = bs.analyze(
            log[log.day <= last_day],
            count="n",
            experiment="test",
            guardrails=["errors"],
            minimize="errors",
            monitoring=monitoring,
        )
        actions = {int(decision.name): decision.advice.action for decision in result.list_decisions()}
        ship_count += sum(action == "ship" for action in actions.values())
        log = log[log.test.map(actions) == "continue"]
    return ship_count / test_count


def simulate_portfolio(test_count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return tests of two variants and a control, and the variants' true lifts."""
    lifts = np.expm1(rng.normal(0.005, 0.04, (test_count, 2)))
    successes = rng.binomial(15_000, BASE_RATE * np.column_stack([np.ones(test_count), 1 + lifts]))
    test, arm = np.indices(successes.shape).reshape(2, -1)
    return pd.DataFrame({"test": test, "arm": arm, "reward": successes.ravel(), "n": 15_000}), lifts.ravel()


def measure_winners_curse(test_count: int, rng: np.random.Generator) -> dict[str, float]:
    """Return the coverage and bias among significant results, with a prior fitted to 200 other tests."""
    past_log, _ = simulate_portfolio(200, rng)
    prior = bs.fit_prior(bs.analyze(past_log, count="n", experiment="test"))
    log, true_lifts = simulate_portfolio(test_count, rng)
    rows = bs.analyze(log, count="n", experiment="test", lift_prior=prior).comparisons.assign(
        truth=true_lifts
    )
    rows = rows[rows.pvalue < 0.05]
    magnitudes = rows[["lift", "shrunk_lift", "truth"]].mul(np.sign(rows.lift), axis=0).mean()
    return {
        "significant": len(rows),
        "unadjusted coverage": rows.truth.between(rows.lift_low, rows.lift_high).mean(),
        "shrunk coverage": rows.truth.between(rows.shrunk_low, rows.shrunk_high).mean(),
        "unadjusted overstatement": magnitudes.lift / magnitudes.truth,
        "shrunk overstatement": magnitudes.shrunk_lift / magnitudes.truth,
    }


def measure_planned_power(test_count: int, rng: np.random.Generator) -> dict[str, float]:
    """Return how often the variant ships, at the sizes that `plan` gives for a power of 80%."""
    split = {"A": 2, "B": 1}
    log = pd.DataFrame({"test": np.arange(2 * test_count) // 2, "arm": np.tile(list(split), test_count)})
    is_variant = log.arm == "B"

    def compute_ship_rate(table: pd.DataFrame, sd: str | None) -> float:
        result = bs.analyze(table, count="n", experiment="test", split=split, sd=sd, reward="reward")
        return (result.verdicts.action == "ship").mean()

    sizes = log.arm.map(bs.plan(BASE_RATE, lift=0.2, split=split).sizes)
    rates = log.assign(n=sizes, reward=rng.binomial(sizes, BASE_RATE * np.where(is_variant, 1.2, 1)))
    sizes = log.arm.map(bs.plan(sd=20, difference=2, split=split).sizes)
    means = log.assign(
        n=sizes,
        reward=rng.normal(2 * is_variant, 20 / sizes**0.5),
        sd=20 * (rng.chisquare(sizes - 1) / (sizes - 1)) ** 0.5,
    )
    return {"rate": compute_ship_rate(rates, None), "mean": compute_ship_rate(means, "sd")}


def main() -> None:
    """Run the benchmark, and print its results."""
    test_count = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000
    rng = np.random.default_rng(0)
    print("False winners:", measure_daily_looks(0, test_count, rng))
    print("Power:", measure_daily_looks(LIFT, test_count, rng))
    print("False guardrail alarms:", measure_guardrail_alarms(test_count, rng))
    for is_planned in (True, False):
        rates = {
            lift: simulate_monitored_guardrail(lift, test_count, rng, is_planned=is_planned)
            for lift in (0, 0.15)
        }
        print(f"Ships under monitoring (planned size: {is_planned}), by rise in errors:", rates)
    print("Winner's curse:", measure_winners_curse(test_count, rng))
    print("Planned power:", measure_planned_power(test_count, rng))


if __name__ == "__main__":
    main()
