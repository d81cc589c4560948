"""Synthetic logs that several groups of cases share. Arms are labelled from 1, as R indexes them."""

import numpy as np
import pandas as pd


def to_r_variables(log: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each numeric or Boolean column of `log` by its name."""
    return {name: log[name] for name in log.select_dtypes(["number", "bool"]).columns}


def create_ramp_log(rate_trend: float = 0.1) -> pd.DataFrame:
    """Return five periods of 400 rows, in which arm 2's propensity and the base rate both rise.

    Args:
        rate_trend: The rise of the base rate in each period.
    """
    rng = np.random.default_rng(2)
    periods = np.repeat(np.arange(5), 400)
    row_count = len(periods)
    propensities = np.column_stack([0.7 - 0.12 * periods, 0.1 + 0.12 * periods, np.full(row_count, 0.2)])
    arm_indices = (rng.random((row_count, 1)) > propensities.cumsum(axis=1)[:, :2]).sum(axis=1)
    log = pd.DataFrame(
        {
            "time": periods,
            "arm": arm_indices + 1,
            "reward": rng.random(row_count) < 0.2 + rate_trend * periods + 0.03 * arm_indices,
            "propensity": propensities[np.arange(row_count), arm_indices],
        }
    )
    log[["propensity_1", "propensity_2", "propensity_3"]] = propensities
    return log
