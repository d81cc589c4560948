"""Build the tables of a `Study`. A column is left out unless it is known for every strategy."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.simulation import theory
from banditstats.simulation.estimation import StrategyEstimator, compare_final_regret
from banditstats.stats.bootstrap import compute_quantile
from banditstats.stats.growth import Growth

type Estimators = Mapping[str, StrategyEstimator]  # by strategy label
type Row = dict[str, str | float | None]
type Columns = dict[str, Array | None]


def _stack_rows(rows: Mapping[str, Row]) -> pd.DataFrame:
    """Return a table with one row for each strategy."""
    # pandas takes arrays twice as fast as lists.
    columns = {"strategy": np.array(list(rows), object)}
    for name, first_value in next(iter(rows.values())).items():
        values = [row[name] for row in rows.values()]
        if None not in values:
            columns[name] = np.array(values, object if isinstance(first_value, str) else None)
    return pd.DataFrame(columns, copy=False)


def _stack_columns(parts: Mapping[str, Columns]) -> pd.DataFrame:
    """Return a long table with several rows for each strategy."""
    columns = {}
    for name in next(iter(parts.values())):
        arrays = [array for part in parts.values() if (array := part[name]) is not None]
        if len(arrays) == len(parts):
            columns[name] = arrays
    row_counts = [len(array) for array in next(iter(columns.values()))]
    labels = np.repeat(np.array(list(parts), object), row_counts)
    return pd.DataFrame({"strategy": labels} | {name: np.concatenate(columns[name]) for name in columns})


def _compute_mean(values: Array | None) -> float | None:
    return None if values is None else float(values.mean())


def _get_verdict_cells(growth: Growth) -> Row:
    return {
        "growth": growth.verdict,
        "exponent": growth.exponent.estimate,
        "exponent_low": growth.exponent.low,
        "exponent_high": growth.exponent.high,
    }


def build_summary_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.summary`."""
    rows: dict[str, Row] = {}
    for label, estimator in estimators.items():
        runs = estimator.runs
        rows[label] = {
            "reward": _compute_mean(runs.final_reward),
            "regret": float(estimator.final_regret.estimate),
            "regret_low": float(estimator.final_regret.low),
            "regret_high": float(estimator.final_regret.high),
            "regret_median": compute_quantile(runs.final_regret, 0.5),
            "best_share": _compute_mean(runs.best_share),
            "locked_share": _compute_mean(runs.is_locked),
            **_get_verdict_cells(estimator.growth),
            "regret_p90": compute_quantile(runs.final_regret, 0.9),
            "realised_regret": _compute_mean(runs.realised_regret),
            "identified": _compute_mean(runs.identified),
        }
    return _stack_rows(rows)


def build_growth_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.growth`."""
    rows: dict[str, Row] = {}
    for label, estimator in estimators.items():
        strategy = estimator.runs.strategy
        environment = estimator.config.environment
        prediction = None
        if strategy is not None and environment is not None:
            prediction = theory.predict_growth(strategy, environment)
        rows[label] = {
            **_get_verdict_cells(estimator.growth),
            "horizon": estimator.config.horizon,
            "theory": None if prediction is None else prediction.growth,
            "slope": estimator.compute_late_slope(),
            "theory_slope": None if prediction is None else prediction.slope,
            "reason": estimator.growth.reason,
        }
    return _stack_rows(rows)


def build_runs_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.runs`."""
    parts: dict[str, Columns] = {}
    for label, estimator in estimators.items():
        runs = estimator.runs
        parts[label] = {
            "repetition": np.arange(runs.repetition_count),
            "reward": runs.final_reward,
            "regret": runs.final_regret,
            "best_share": runs.best_share,
            "realised_regret": runs.realised_regret,
            "locked": runs.is_locked,
            "identified": runs.identified,
        }
    return _stack_columns(parts)


def build_curves_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.curves`."""
    parts: dict[str, Columns] = {}
    for label, estimator in estimators.items():
        band = estimator.compute_regret_band()
        steps = estimator.config.reported_steps
        parts[label] = {"step": steps, "regret": band.estimate, "low": band.low, "high": band.high}
    return _stack_columns(parts)


def _compute_recent_rates(totals: Array, steps: Array) -> Array:
    """Return the increase of `totals` per step since the previous checkpoint."""
    return np.asarray(np.diff(totals, prepend=0) / np.diff(steps, prepend=0))


def build_rewards_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.rewards`."""
    if any(estimator.runs.rewards is None for estimator in estimators.values()):
        return pd.DataFrame(columns=["strategy", "step", "reward", "low", "high"])
    parts: dict[str, Columns] = {}
    for label, estimator in estimators.items():
        runs = estimator.runs
        steps = estimator.config.reported_steps
        average = estimator.compute_average_reward()
        recent_best_share = None
        if runs.best_plays is not None:
            best_plays = runs.best_plays[estimator.config.reported_indexes]
            recent_best_share = _compute_recent_rates(best_plays, steps) / runs.repetition_count
        parts[label] = {
            "step": steps,
            "reward": average.estimate,
            "low": average.low,
            "high": average.high,
            "recent_reward": _compute_recent_rates(average.estimate * steps, steps),
            "recent_best_share": recent_best_share,
        }
    return _stack_columns(parts)


def build_allocation_table(estimators: Estimators) -> pd.DataFrame:
    """Return `Study.allocation`."""
    parts: dict[str, Columns] = {}
    for label, estimator in estimators.items():
        if estimator.runs.plays is None:
            return pd.DataFrame(columns=["strategy", "step", "arm", "share"])
        config = estimator.config
        steps = config.reported_steps
        plays = estimator.runs.plays[config.reported_indexes]
        parts[label] = {
            "step": steps.repeat(len(config.arm_labels)),
            "arm": np.tile(np.array(config.arm_labels, object), len(steps)),
            "share": (plays / plays.sum(-1, keepdims=True)).ravel(),
        }
    return _stack_columns(parts)


def build_comparison_table(estimators: Estimators, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Return the first strategy's final regret minus the second's, for each of the `pairs` of labels."""
    rows = []
    for first_label, second_label in pairs:
        comparison = compare_final_regret(estimators[first_label], estimators[second_label])
        rows.append((first_label, second_label, *comparison.difference, comparison.lower_share))
    return pd.DataFrame(rows, columns=["strategy", "versus", "difference", "low", "high", "lower_share"])
