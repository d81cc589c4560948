"""What the tests on overlapping experiments found, as text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Status
from banditstats.analysis.messages.segments import format_lifts, select_metric_rows
from banditstats.analysis.overlaps import Overlaps
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array
from banditstats.results import Columns, TextTable

_MAX_LISTED_PAIRS = 5

type _Rows = dict[str, Array]


class OverlapFinding(NamedTuple):
    """One paragraph on overlapping experiments."""

    status: Status
    text: str


def _select_rows(rows: _Rows, mask: Array) -> _Rows:
    return {name: values[mask] for name, values in rows.items()}


def _list_flagged_pairs(rows: _Rows, column: str, alpha: float) -> list[_Rows]:
    """Return the rows of each pair with a p-value under `alpha`, in the order that has the smaller one."""
    pairs: dict[frozenset[str], _Rows] = {}
    flagged = np.flatnonzero(rows[column] < alpha)
    for index in flagged[np.argsort(rows[column][flagged], kind="stable")]:
        experiment = rows["experiment"][index]
        other = rows["other"][index]
        if (key := frozenset([experiment, other])) not in pairs:
            pairs[key] = _select_rows(rows, (rows["experiment"] == experiment) & (rows["other"] == other))
    return list(pairs.values())


def _format_dependence(rows: _Rows) -> str:
    first, second = sorted([rows["experiment"][0], rows["other"][0]])
    return (
        f"The arms of {first} and {second} were not assigned independently to the"
        f" {fmt.format_count(rows['shared_units'][0], 'unit')} that they share, so the result of either may"
        " be the effect of the other. Check that each has a random seed of its own."
    )


def _format_interaction(rows: _Rows) -> str:
    def measure_range(arm: str) -> float:
        differences = rows["difference"][(rows["arm"] == arm) & np.isfinite(rows["difference"])]
        return float(np.ptp(differences)) if len(differences) else 0.0

    arm = max(dict.fromkeys(rows["arm"]), key=measure_range)
    arm_rows = _select_rows(rows, (rows["arm"] == arm) & np.isfinite(rows["difference"]))
    is_relative = bool(np.isfinite(arm_rows["lift"]).all())
    effects = [
        f"{fmt.format_number(effect, digits=2, percent=is_relative, signed=True)}"
        f" with {fmt.format_arm(other_arm)}"
        for effect, other_arm in zip(
            arm_rows["lift" if is_relative else "difference"], arm_rows["other_arm"], strict=True
        )
    ]
    return (
        f"In {rows['experiment'][0]}, the effect of {fmt.format_arm(arm)} on {rows['metric'][0]} depends on"
        f" the arm of {rows['other'][0]}: it is {fmt.format_list(effects)}. Decide the two together."
    )


def _list_warnings(pairs: list[_Rows], format_pair: Callable[[_Rows], str]) -> list[OverlapFinding]:
    texts = list(map(format_pair, pairs[:_MAX_LISTED_PAIRS]))
    if unlisted_count := len(pairs) - len(texts):
        texts.append(f"The same holds for {fmt.format_count(unlisted_count, 'more pair')}.")
    return [OverlapFinding("warn", text) for text in texts]


def list_overlap_findings(overlaps: Overlaps, metric: str, alpha: float) -> list[OverlapFinding]:
    """Return the findings on dependent assignment, and on interaction in `metric` at the level `alpha`."""
    rows = select_metric_rows(overlaps.columns, metric)
    findings = [
        *_list_warnings(_list_flagged_pairs(rows, "assignment_pvalue", CHECK_ALPHA), _format_dependence),
        *_list_warnings(_list_flagged_pairs(rows, "interaction_pvalue", alpha), _format_interaction),
    ]
    pair_count = fmt.format_count(overlaps.pair_count, "pair")
    if overlaps.pair_count and not findings:
        text = (
            f"In {pair_count} of experiments with shared units, there is no sign that one changes the other's"
            f" effect on {metric}, or its assignment."
        )
        findings.append(OverlapFinding("pass", text))
    if overlaps.is_truncated:
        scope = (
            f"the tests cover {pair_count} with large overlaps" if overlaps.pair_count else "none was tested"
        )
        text = (
            f"Too many pairs of experiments share units to test all for interaction, and {scope}. To test"
            " others, analyse fewer experiments at a time."
        )
        findings.append(OverlapFinding("skip", text))
    return findings


def format_overlap_table(interactions: Columns, metric: str) -> TextTable:
    """Return each variant's lift in `metric` within each arm of another experiment, clearest pairs first."""
    rows = select_metric_rows(interactions, metric)
    rows = _select_rows(rows, np.argsort(rows["interaction_pvalue"], kind="stable"))
    lifts = format_lifts(rows)
    columns = {
        "Experiment": rows["experiment"],
        "Variant": rows["arm"],
        "Other": rows["other"],
        "Its arm": rows["other_arm"],
        "Lift": [lift for lift, _ in lifts],
        "Interval": [interval for _, interval in lifts],
        "Interaction p": list(map(fmt.format_pvalue, rows["interaction_pvalue"])),
        "Assignment p": list(map(fmt.format_pvalue, rows["assignment_pvalue"])),
    }
    cells = list(map(list, zip(*columns.values(), strict=True)))
    note = "P-values are adjusted for the number of pairs (Bonferroni); intervals are not."
    return TextTable(f"Overlapping experiments on {metric}", list(columns), cells, note, (0, 1, 2, 3))
