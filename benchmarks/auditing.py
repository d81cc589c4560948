"""Count the false rejections of `audit` on simulated logs: python -m benchmarks.auditing [--logs N]."""

import argparse
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from banditstats.parity.cases.strategies import EXAMPLE_STRATEGIES

CONTEXTUAL_STRATEGIES = [bs.LinUCB(), bs.LinThompson(), bs.LogisticUCB(), bs.LogisticThompson()]
# The first example of each class.
STRATEGIES = [
    *{type(strategy): strategy for strategy in reversed(EXAMPLE_STRATEGIES)}.values(),
    *CONTEXTUAL_STRATEGIES,
]
STEP_COUNT = 2_000
POPULATION_SIZE = 200
# Selected by the seed. Half of the logs have immediate rewards.
TIMING_OPTIONS: list[dict[str, Any]] = [{}, {}, {"batch": 10}, {"delay": 7}]


class AuditedLog(NamedTuple):
    """A simulated log with its true propensities, and the audit of the log without them."""

    log: pd.DataFrame
    audit: bs.Audit


def simulate_and_audit(
    strategy: bs.Strategy, seed: int, step_count: int, compiled: bool = True
) -> AuditedLog:
    """Return a log and its audit. The arms, rates, tie rule and reward timing vary with `seed`."""
    rng = np.random.default_rng(seed)
    arm_count = int(rng.choice([2, 3, 5, 10]))
    max_rate = rng.choice([0.1, 0.9])
    environment: bs.Environment = bs.Bernoulli(rng.uniform(max_rate / 4, max_rate, arm_count))
    context_options: dict[str, Any] = {}
    if strategy.traits.is_contextual:
        visitors = pd.DataFrame(
            {"age": rng.normal(40, 10, POPULATION_SIZE), "site": rng.choice(["x", "y", "z"], POPULATION_SIZE)}
        )
        environment = bs.Contextual(
            visitors, rng.uniform(max_rate / 4, max_rate, (POPULATION_SIZE, arm_count))
        )
        context_options = {"context": list(visitors), "population": visitors}
    options = {"compiled": compiled, **TIMING_OPTIONS[seed % len(TIMING_OPTIONS)]}
    ties = "first" if seed % 3 == 0 else "random"
    log = bs.simulate_log(environment, strategy, horizon=step_count, rng=seed, ties=ties, **options)
    log_without_propensities = log.drop(columns=log.filter(like="propensity").columns)
    audit = bs.audit(
        log_without_propensities, strategy, arms=environment.labels, **options, **context_options
    )
    return AuditedLog(log=log, audit=audit)


def main() -> None:
    """Print the number of logs with each outcome, for each strategy."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--logs", type=int, default=200)
    log_count = parser.parse_args().logs
    for strategy in STRATEGIES:
        verdicts = (simulate_and_audit(strategy, seed, STEP_COUNT).audit.verdict for seed in range(log_count))
        outcome_counts = Counter(verdict.undetermined_reason or verdict.status for verdict in verdicts)
        print(strategy.label, dict(outcome_counts), flush=True)


if __name__ == "__main__":
    main()
