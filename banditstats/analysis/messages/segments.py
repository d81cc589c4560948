"""The table of segments, and what the tests of heterogeneity found, as text."""

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.tables.segments import VaryingScale
from banditstats.arrays import Array
from banditstats.results import Columns, TextTable

_FINDINGS: dict[VaryingScale, str] = {
    "both": "The effect on {metric} differs by {column} (p {pvalue}).",
    "difference": (
        "The difference in {metric} varies by {column}, but one relative lift on different base levels would"
        " explain that (p {pvalue})."
    ),
    "lift": (
        "The relative lift in {metric} varies by {column}, but one difference on different base levels would"
        " explain that (p {pvalue})."
    ),
    "neither": "The effect on {metric} does not clearly differ by {column} (p {pvalue}{correction}).",
    "untested": "Too few segments of {column} have data to test whether the effect on {metric} differs.",
}


def select_metric_rows(table: Columns, metric: str) -> dict[str, Array]:
    """Return the rows of `table` whose column "metric" is `metric`."""
    is_selected = np.asarray(table["metric"], object) == metric
    return {name: np.asarray(table[name])[is_selected] for name in table}


def _format_pvalue_relation(pvalue: float) -> str:
    """Return what follows "p" in a sentence: "= 0.03" or "< 0.0001"."""
    text = fmt.format_pvalue(pvalue)
    return text if text.startswith(("<", ">")) else f"= {text}"


def format_lifts(rows: dict[str, Array]) -> list[tuple[str, str]]:
    """Return each row's lift and its interval as percentages."""
    return fmt.format_estimates(
        rows["lift"], rows["lift_low"], rows["lift_high"], is_rate=True, is_difference=True, unit="%"
    )


def format_heterogeneity(segments: Columns, effects: MetricEffects) -> dict[str, str]:
    """Return, by column, a sentence on whether the effect on one metric differs between its segments."""
    rows = select_metric_rows(segments, effects.name)
    findings = dict(
        zip(
            rows["column"],
            zip(rows["heterogeneity_scale"], rows["heterogeneity_pvalue"], strict=True),
            strict=True,
        )
    )
    sentences = {}
    for column, (scale, pvalue) in findings.items():
        needs_explanation = pvalue < 1 - effects.confidence_level
        sentences[column] = _FINDINGS[scale].format(
            metric=effects.name,
            column=column,
            pvalue=_format_pvalue_relation(pvalue),
            correction=f", but {len(findings)} columns were tested" if needs_explanation else "",
        )
    return sentences


def format_segment_table(segments: Columns, effects: MetricEffects) -> TextTable:
    """Return one metric's rows of the table of `segments`."""
    rows = select_metric_rows(segments, effects.name)
    column_names = list(dict.fromkeys(rows["column"]))
    differences = fmt.format_estimates(
        rows["difference"], rows["low"], rows["high"], is_rate=bool(effects.is_proportion), is_difference=True
    )
    labels = {"Column": rows["column"]} if len(column_names) > 1 else {}
    labels |= {"Segment": rows["segment"], "Arm": rows["arm"]}
    numbers = {
        "Trials": [f"{size:,}" for size in rows["n"]],
        "Difference (pts)" if effects.is_proportion else "Difference": [value for value, _ in differences],
        "Adjusted interval": [interval for _, interval in differences],
        "Lift": [lift for lift, _ in format_lifts(rows)],
        "Adjusted p": list(map(fmt.format_pvalue, rows["pvalue_adjusted"])),
    }
    cells = list(map(list, zip(*labels.values(), *numbers.values(), strict=True)))
    title = f"Segments on {effects.name} (exploratory)"
    return TextTable(title, [*labels, *numbers], cells, text_columns=tuple(range(len(labels))))
