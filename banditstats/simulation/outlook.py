"""What a longer or larger study would show, where this one has no verdict on growth."""

import enum
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.environments.contextual import Contextual
from banditstats.errors import MAX_HORIZON
from banditstats.simulation import theory
from banditstats.simulation.estimation import StrategyEstimator
from banditstats.simulation.records import StudyConfig
from banditstats.stats.growth import (
    FEW_RUNS_WITH_REGRET,
    MAX_INTERVAL_WIDTH,
    MAX_LOGARITHMIC_EXPONENT,
    MAX_WINDOW_DEVIATION,
    MIN_REPETITIONS,
    MIN_STEPS,
    NO_LATE_REGRET,
    UNDETERMINED,
    WINDOW_COUNT,
    compute_min_horizon,
)

_FORECAST_POINT_COUNT = 400
_MAX_FORECAST_ERROR = 0.15  # relative to the measured final regret
_EXPONENT_MARGIN = 0.01  # allows for the confidence interval around a forecast exponent


class Requirement(NamedTuple):
    """The study size that a verdict on one strategy requires. A size that the study has already is 0."""

    steps: float
    repetitions: float
    is_forecast: bool  # `steps` comes from the strategy's own theory, not from the bound for any strategy


class CombinedRequirement(NamedTuple):
    """The largest requirements among several strategies. A size that the study has already is 0."""

    min_steps: float  # necessary for the strategies without a forecast
    forecast_steps: float
    forecast_label: str  # the strategy that needs `forecast_steps`
    repetitions: float

    @property
    def is_met(self) -> bool:
        """Whether no larger study is known to be necessary."""
        return not (self.min_steps or self.forecast_steps or self.repetitions)


class Obstacle(enum.Enum):
    """Why a larger study alone would give no verdict."""

    UNKNOWN_MEANS = enum.auto()
    RANDOM_MEANS = enum.auto()
    GAP_TOO_SMALL = enum.auto()


class PredictedCrossing(NamedTuple):
    """In theory `strategy`, which has more regret now, falls below the one that it `overtakes`."""

    strategy: str
    overtakes: str
    step: float  # NaN without a formula


class Remedy(NamedTuple):
    """What would resolve the undetermined verdicts.

    Attributes:
        horizon_tuned_labels: Strategies whose growth no single run can show.
        rare_regret_labels: Strategies with too few runs that add late regret.
        requirement: The study size for the remaining strategies, or None if there are none.
        obstacle: What prevents a verdict on those at any size.
        is_external: Whether another program simulated the runs.
    """

    horizon_tuned_labels: Sequence[str] = ()
    rare_regret_labels: Sequence[str] = ()
    requirement: CombinedRequirement | None = None
    obstacle: Obstacle | None = None
    is_external: bool = False


def _list_future_steps(horizon: int) -> Array:
    return np.geomspace(horizon, MAX_HORIZON, _FORECAST_POINT_COUNT)


def _forecast_regret(estimator: StrategyEstimator, steps: Array) -> Array | None:
    """Return the theoretical regret at `steps`, if there is a formula that fits the measured regret."""
    strategy = estimator.runs.strategy
    environment = estimator.config.environment
    if strategy is None or environment is None:
        return None
    regret = theory.approximate_regret(strategy, environment, np.append(estimator.config.horizon, steps))
    measured_regret = estimator.runs.final_regret.mean()
    if regret is None or abs(regret[0] - measured_regret) > _MAX_FORECAST_ERROR * measured_regret:
        return None
    return regret[1:]


def _forecast_verdict_horizon(estimator: StrategyEstimator, min_horizon: float) -> float | None:
    """Return the first horizon from `min_horizon` at which the forecast regret is classed as logarithmic."""
    horizons = _list_future_steps(estimator.config.horizon)
    window_edges = np.outer(0.5 ** np.arange(WINDOW_COUNT, -1, -1), horizons)  # (edge, horizon)
    regret = _forecast_regret(estimator, window_edges.ravel())
    if regret is None:
        return None
    increments = np.diff(regret.reshape(window_edges.shape), axis=0).clip(1e-100)
    window_exponents = np.diff(np.log2(increments), axis=0)
    exponents = window_exponents.mean(0)
    is_logarithmic = exponents < MAX_LOGARITHMIC_EXPONENT - _EXPONENT_MARGIN
    is_stable = np.abs(window_exponents - exponents).max(0) < MAX_WINDOW_DEVIATION
    sufficient_horizons = horizons[is_logarithmic & is_stable & (horizons >= min_horizon)]
    return float(sufficient_horizons[0]) if sufficient_horizons.size else None


def estimate_requirement(estimator: StrategyEstimator) -> Requirement:
    """Return the steps and repetitions that a verdict on one strategy requires."""
    config = estimator.config
    min_horizon = MIN_STEPS if config.scaled_gap is None else compute_min_horizon(config.scaled_gap)
    forecast_horizon = _forecast_verdict_horizon(estimator, min_horizon)
    steps = forecast_horizon or min_horizon

    repetition_count = estimator.runs.repetition_count
    interval_width = estimator.growth.exponent.high - estimator.growth.exponent.low
    repetitions = float(MIN_REPETITIONS)
    if interval_width > MAX_INTERVAL_WIDTH:
        # Aim at half the maximum width, so that the estimate need not be at the center of its class.
        repetitions = repetition_count * (2 * interval_width / MAX_INTERVAL_WIDTH) ** 2
    return Requirement(
        steps=steps if steps > config.horizon else 0,
        repetitions=repetitions if repetitions > repetition_count else 0,
        is_forecast=forecast_horizon is not None,
    )


def _combine_requirements(requirements: Mapping[str, Requirement]) -> CombinedRequirement:
    min_steps = [required.steps for required in requirements.values() if not required.is_forecast]
    forecasts = {label: required.steps for label, required in requirements.items() if required.is_forecast}
    return CombinedRequirement(
        min_steps=max(min_steps, default=0),
        forecast_steps=max(forecasts.values(), default=0),
        forecast_label=max(forecasts, key=forecasts.__getitem__, default=""),
        repetitions=max(required.repetitions for required in requirements.values()),
    )


def _find_obstacle(config: StudyConfig, requirements: Mapping[str, Requirement]) -> Obstacle | None:
    environment = config.environment
    if config.origin is not None or environment is None:
        return Obstacle.UNKNOWN_MEANS if config.scaled_gap is None else None
    if not isinstance(environment, Contextual) and environment.get_fixed_means() is None:
        return Obstacle.RANDOM_MEANS
    if min(required.steps for required in requirements.values()) > MAX_HORIZON:
        return Obstacle.GAP_TOO_SMALL
    return None


def find_remedy(estimators: Mapping[str, StrategyEstimator]) -> Remedy:
    """Return what would resolve the undetermined verdicts. The strategies may differ in their horizons."""
    if not estimators:
        return Remedy()
    horizon_tuned_labels = []
    rare_regret_labels = []
    requirements = {}
    for label, estimator in estimators.items():
        if estimator.growth.verdict != UNDETERMINED or estimator.config.no_verdict_reason:
            continue
        if theory.is_tuned_to_horizon(estimator.runs.strategy):
            horizon_tuned_labels.append(label)
        elif estimator.growth.reason in (NO_LATE_REGRET, FEW_RUNS_WITH_REGRET):
            rare_regret_labels.append(label)
        else:
            requirements[label] = estimate_requirement(estimator)
    config = next(iter(estimators.values())).config
    return Remedy(
        horizon_tuned_labels=horizon_tuned_labels,
        rare_regret_labels=rare_regret_labels,
        requirement=_combine_requirements(requirements) if requirements else None,
        obstacle=_find_obstacle(config, requirements) if requirements else None,
        is_external=config.origin is not None,
    )


def predict_crossing(
    estimators: Mapping[str, StrategyEstimator], growth: pd.DataFrame
) -> PredictedCrossing | None:
    """Return when the best strategy with linear regret in theory is overtaken by a logarithmic one.

    Args:
        estimators: The strategies of one study, by label.
        growth: Its table `Study.growth`.
    """
    config = next(iter(estimators.values())).config
    if "theory" not in growth or config.no_verdict_reason:
        return None
    regrets = [float(estimator.final_regret.estimate) for estimator in estimators.values()]
    rows = growth.assign(regret=regrets).sort_values("regret", kind="stable")
    # Rare lock-in makes regret linear in theory, but a study without a locked run would never show it.
    has_visible_slope = (rows.theory_slope > 0) | (rows.growth == "linear")
    linear_rows = rows[(rows.theory == "linear") & has_visible_slope]
    if linear_rows.empty:
        return None
    incumbent = linear_rows.iloc[0]
    challengers = rows.strategy[(rows.theory == "logarithmic") & (rows.regret > incumbent.regret)]
    if challengers.empty:
        return None

    challenger_label = challengers.iloc[0]
    steps = _list_future_steps(config.horizon)
    challenger_regret = _forecast_regret(estimators[challenger_label], steps)
    crossing_step = math.nan
    if challenger_regret is not None and incumbent.theory_slope > 0:
        incumbent_regret = incumbent.regret + incumbent.theory_slope * (steps - config.horizon)
        crossing_step = min(steps[challenger_regret < incumbent_regret], default=math.nan)
    return PredictedCrossing(strategy=challenger_label, overtakes=incumbent.strategy, step=crossing_step)
