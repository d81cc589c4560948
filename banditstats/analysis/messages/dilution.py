"""The effect on all traffic, as columns and as a table to print."""

from collections.abc import Sequence

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.dilution import DilutedEffect
from banditstats.results import Columns, TextTable

_NOTE = (
    "A scaled effect is that on the triggered units times their share, and assumes that nothing changes"
    " without the trigger. A direct one compares all assigned units from their assignment on."
)


def build_dilution_columns(effects: Sequence[DilutedEffect]) -> Columns:
    """Return a row for each metric and variant."""
    differences = np.array([effect.difference for effect in effects], float).reshape(-1, 3)
    lifts = np.array([effect.lift for effect in effects], float).reshape(-1, 3)
    return {
        "metric": [effect.metric for effect in effects],
        "arm": [effect.arm for effect in effects],
        "trigger_rate": np.array([effect.trigger_rate for effect in effects]),
        **dict(zip(("difference", "low", "high"), differences.T, strict=True)),
        **dict(zip(("lift", "lift_low", "lift_high"), lifts.T, strict=True)),
        "method": [effect.method for effect in effects],
    }


def _format_row(effect: DilutedEffect) -> list[str]:
    difference, interval = fmt.format_estimate(
        *effect.difference, is_rate=effect.is_binary, is_difference=True
    )
    if effect.is_binary and difference != fmt.MISSING:
        difference += " pts"
    rate = fmt.format_proportion(effect.trigger_rate)
    return [
        effect.metric,
        effect.arm,
        rate,
        difference,
        interval,
        *fmt.format_lift(*effect.lift),
        effect.method,
    ]


def format_dilution_table(effects: Sequence[DilutedEffect]) -> TextTable:
    """Return a row for each of `effects`, of which there must be at least one."""
    interval = f"{fmt.format_level(effects[0].confidence_level)} interval"
    header = ["Metric", "Arm", "Triggered", "Difference", interval, "Lift", interval, "Method"]
    rows = list(map(_format_row, effects))
    return TextTable("Against the control, on all traffic", header, rows, _NOTE, text_columns=(0, 1, 7))
