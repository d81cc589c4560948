"""The covariate balance test on all rows, which spares most long logs the scan by time and reward."""

import math
from collections.abc import Sequence

import numpy as np

from banditstats.analysis.screening.category_rules import TRIAGE_ALPHA
from banditstats.analysis.screening.profiles import ColumnProfile, bin_numbers, merge_rare_values
from banditstats.data.label_counts import MIN_PRECHECK_ROWS, LabelCounts, count_rows_by_label
from banditstats.data.relation import LogRelation
from banditstats.data.screening.cells import Coding, encode_labels, encode_numbers, factorize
from banditstats.data.screening.columns import SpareColumn
from banditstats.stats.association import ArmCounts, Partition, measure_arm_association

_MAX_VALUES = 1_000  # of one column in the sample; with more, most of its values are outside the sample
_MAX_COMBINATIONS = 50_000  # of the sampled values of all columns, which bounds the query's result


def can_test_balance(log: LogRelation, columns: Sequence[tuple[SpareColumn, ColumnProfile]]) -> bool:
    """Return whether `log` is long, its arms are compared over all rows, and `columns` have few values."""
    if log.estimated_row_count < MIN_PRECHECK_ROWS or log.schema.trials or log.block_sql:
        return False
    if not log.backend.can_fetch_rows:  # the counts would take the stored values out of the database
        return False
    # The bins of a label are those of its parsed number, which the counts do not have.
    if any(column.field.kind == "label" and profile.edges is not None for column, profile in columns):
        return False
    value_counts = [profile.value_count for _, profile in columns]
    return max(value_counts) <= _MAX_VALUES and math.prod(value_counts) <= _MAX_COMBINATIONS


def _build_has_reward_sql(log: LogRelation) -> str:
    reward = next(iter(log.schema.rewards.values()))
    profile = log.sample_profile.values.get(reward)
    if profile is not None and not profile.is_nullable:  # the first pass has verified it
        return "true"
    return f"{log.build_reward_sql(reward)} IS NOT NULL"


def _is_balanced(counts: LabelCounts, coding: Coding, profile: ColumnProfile) -> bool:
    """Return whether the arm is independent of both the column's values and its categories."""
    row_counts = counts.row_counts
    all_rows = Partition.from_groups(np.zeros(len(row_counts), int), 1)
    arm_counts = ArmCounts.from_strata(all_rows, factorize(counts.arms)[0], row_counts)
    categories = (
        merge_rare_values(coding, row_counts) if profile.edges is None else bin_numbers(coding, profile.edges)
    )
    return all(
        measure_arm_association(all_rows.split(codes), arm_counts).pvalue[0] >= TRIAGE_ALPHA
        for codes in (coding.codes, categories.codes)
    )


def find_balanced_columns(log: LogRelation, columns: Sequence[tuple[SpareColumn, ColumnProfile]]) -> set[str]:
    """Return the names of those `columns` that have the same distribution in each arm, over all rows.

    The bias of a difference in means is the imbalance times the column's effect on the reward, so such a
    column is no confounder. An imbalance proves nothing, since it also arises from drift during a ramp.
    """
    fields = [column.field for column, _ in columns]
    counts = count_rows_by_label(log.with_extra_fields(fields), fields, _build_has_reward_sql(log))
    names = set()
    for (column, profile), values in zip(columns, counts.values, strict=True):
        if column.field.kind == "label":
            coding = encode_labels(*factorize(values), np.full(len(values), np.nan))
        else:
            coding = encode_numbers(np.asarray(values, float))
        if _is_balanced(counts, coding, profile):
            names.add(column.name)
    return names
