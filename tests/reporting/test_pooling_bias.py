"""A report mentions pooling bias only where pooling over a traffic ramp changes the conclusion."""

import pandas as pd
import pytest

import banditstats as bs
from banditstats.analysis.messages.pooling import build_pooling_table, format_pooling_bias
from banditstats.reporting.registry import build_layout

DAILY_TRIALS = 20_000
RAMP = (0.1, 0.5)
EVEN_SPLIT = (0.5, 0.5)


def analyze_ramp(allocations, effect, *, minimize=False):
    """Analyze noise-free counts. After five days the allocation changes, and the base rate doubles."""
    rows = []
    for day in range(10):
        is_late = day >= 5
        base_rate = 0.1 if is_late else 0.05
        new_trials = DAILY_TRIALS * allocations[is_late]
        control_trials = DAILY_TRIALS - new_trials
        rows.append((day, "control", round(control_trials), round(control_trials * base_rate)))
        rows.append((day, "new", round(new_trials), round(new_trials * (base_rate + effect))))
    counts = pd.DataFrame(rows, columns=["time", "arm", "n", "reward"])
    return bs.analyze(counts, count="n", minimize=minimize)


@pytest.mark.parametrize(
    ("effect", "minimize", "pooled_conclusion", "stratified_conclusion"),
    [
        (-0.01, False, "name new the winner", "control is clearly better"),
        (-0.01, True, "name control the winner", "new is clearly better"),
        (0, False, "name new the winner", "the data do not show that"),
        (-0.0232, False, "favour new", "control is clearly better"),
    ],
)
def test_misleading_pooling_is_reported(effect, minimize, pooled_conclusion, stratified_conclusion):
    analysis = analyze_ramp(RAMP, effect, minimize=minimize)
    message = format_pooling_bias(analysis.experiment.pooling_bias)
    assert pooled_conclusion in message
    assert stratified_conclusion in message
    assert "Pooling all" in str(build_layout(analysis).blocks)


@pytest.mark.parametrize(
    ("effect", "minimize", "expected"),
    [(-0.01, False, "−1 points"), (-0.01, True, "−1 points"), (-0.0232, False, "−2.3 points")],
)
def test_pooling_table_shows_true_effect(effect, minimize, expected):
    analysis = analyze_ramp(RAMP, effect, minimize=minimize)
    assert build_pooling_table(analysis.experiment.pooling_bias).rows[1][3] == expected


@pytest.mark.parametrize(("allocations", "effect"), [(RAMP, 0.01), (EVEN_SPLIT, -0.01)])
def test_harmless_pooling_is_not_reported(allocations, effect):
    analysis = analyze_ramp(allocations, effect)
    assert not format_pooling_bias(analysis.experiment.pooling_bias)
    assert "Pooling all" not in str(build_layout(analysis).blocks)
