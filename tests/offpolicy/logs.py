"""Logs that the tests of `evaluate` and `replay` share."""

import numpy as np
import pandas as pd

UNEVEN_SPLIT = {"A": 0.7, "B": 0.2, "C": 0.1}
TRUE_RATES = [0.2, 0.4, 0.6]


def build_uneven_log(row_count, seed=0):
    """Return a log of Bernoulli arms with `TRUE_RATES` under `UNEVEN_SPLIT`, with propensities."""
    rng = np.random.default_rng(seed)
    arm_index = rng.choice(3, row_count, p=list(UNEVEN_SPLIT.values()))
    rewards = (rng.random(row_count) < np.array(TRUE_RATES)[arm_index]).astype(int)
    log = pd.DataFrame({"arm": np.array(list(UNEVEN_SPLIT))[arm_index], "reward": rewards})
    return log.assign(propensity=log.arm.map(UNEVEN_SPLIT))


def aggregate_rows(log, context_names=()):
    """Return the log as totals, with the number of trials in the column `n`."""
    groups = log.groupby(["arm", "propensity", *context_names])
    return groups.reward.agg(reward="sum", n="size").reset_index()
