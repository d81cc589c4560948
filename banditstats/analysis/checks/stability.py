"""Checks on change over time: drift in the base rate, a trend in the effect, and overdispersion."""

import math
from typing import Literal

import numpy as np

from banditstats.analysis.checks import findings
from banditstats.analysis.checks.time_findings import CoarseTimes
from banditstats.analysis.coarse_times import estimate_coarse_time_inflation
from banditstats.analysis.comparison import ArmComparer
from banditstats.analysis.effects import MetricEffects
from banditstats.arrays import take_per_row

_TREND_Z = 2.81  # p < 0.005
_MIN_REPORTED_WIDENING = 1.05


def check_drift(effects: MetricEffects) -> list[findings.Check | None]:
    """Return each experiment's finding on drift in the base rate."""
    checks: list[findings.Check | None] = []
    for pvalue, has_drift, is_corrected in zip(
        effects.drift_pvalue.tolist(),
        effects.has_drift.tolist(),
        effects.is_drift_corrected.tolist(),
        strict=True,
    ):
        if math.isnan(pvalue):
            checks.append(findings.DriftUntested())
        else:
            checks.append(
                findings.Drift(effects.name, is_corrected) if has_drift else findings.NoDrift(effects.name)
            )
    return checks


def _classify_trend(trend_z: float, difference: float) -> Literal["fades", "grows", "changes"]:
    if not (abs(trend_z) > _TREND_Z and abs(difference) > 0):
        return "changes"
    return "grows" if trend_z * difference > 0 else "fades"


def check_effect_trend(comparer: ArmComparer, effects: MetricEffects) -> list[findings.Check | None]:
    """Return whether the leading variant's effect changes. None where too few periods have enough events."""
    ranking = effects.ranking
    variant = np.where(ranking.leader == effects.control, ranking.runner_up, ranking.leader)
    differences = effects.versus_control
    is_traffic_weighted = take_per_row(differences.is_traffic_weighted, variant)
    checks: list[findings.Check | None] = []
    for index, trend_z in enumerate(take_per_row(differences.trend_z, variant).tolist()):
        if abs(trend_z) > _TREND_Z or is_traffic_weighted[index]:
            contrast = comparer.build_contrast(index, variant[index], effects.control)
            checks.append(
                findings.ChangingEffect(
                    contrast, _classify_trend(trend_z, float(contrast.difference.estimate))
                )
            )
        else:
            checks.append(None if math.isnan(trend_z) else findings.ConstantEffect())
    return checks


def check_dispersion(comparer: ArmComparer, effects: MetricEffects) -> list[findings.Check | None]:
    """Return a finding where the interval of the deciding comparison was widened for overdispersion."""
    ranking = effects.ranking
    dispersion = take_per_row(comparer.compare_with(ranking.leader).dispersion, ranking.runner_up)
    checks: list[findings.Check | None] = [None] * len(dispersion)
    if not (dispersion > 1).any():
        return checks
    inflation = take_per_row(estimate_coarse_time_inflation(comparer.data, ranking.leader), ranking.runner_up)
    for index in np.flatnonzero(dispersion > 1).tolist():
        widening = dispersion[index] ** 0.5
        if inflation[index] < dispersion[index]:
            contrast = comparer.build_contrast(index, ranking.leader[index], ranking.runner_up)
            checks[index] = findings.Overdispersion(contrast, widening)
        elif widening >= _MIN_REPORTED_WIDENING:
            checks[index] = CoarseTimes(widening)
    return checks
