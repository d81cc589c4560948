"""The order in which the rules apply to a column, and whether a sample suffices for their result."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.screening.category_rules import CategoryRules
from banditstats.analysis.screening.category_table import CategoryTable
from banditstats.analysis.screening.finding_list import FindingList, SignificanceLevels
from banditstats.analysis.screening.profiles import MAX_CATEGORIES, ColumnProfile
from banditstats.analysis.screening.value_rules import ValueTable, classify_nested_values, classify_pairs
from banditstats.arrays import Array

_MIN_SPARSE_GAIN = 2  # by this factor the values must explain more of the arm than their bins do


class ColumnTables(NamedTuple):
    """One column's cells.

    Attributes:
        values: By value, if the column may be an id.
        categories: By bin, or by its most frequent values.
        value_fraction: The proportion of the values that `values` has.
        has_single_rows: Whether each cell is one trial, in stored order.
    """

    values: ValueTable | None
    categories: CategoryTable
    value_fraction: float = 1
    has_single_rows: bool = False


def _classify_by_value(values: ValueTable, binned: CategoryRules, findings: FindingList) -> None:
    """Classify a column where its values predict the arm far better than its categories do."""
    max_categories = binned.table.categories.count_parts() if binned.table.is_binned else MAX_CATEGORIES
    has_many_values = (values.value_counts > max_categories) & (values.trial_counts > values.value_counts)
    if not findings.is_open(has_many_values):
        return
    table = CategoryTable(values.trials, values.coding, is_sparse=True)
    min_explained = _MIN_SPARSE_GAIN * binned.table.arm_association.explained_variance
    is_stronger = table.arm_association.explained_variance > min_explained
    binned._replace(table=table, may_be_state=False).apply(findings, has_many_values & is_stronger)


def apply_rules(
    tables: ColumnTables, profile: ColumnProfile, is_weighted: Array, levels: SignificanceLevels
) -> FindingList:
    """Return the column's finding in each experiment.

    Args:
        tables: The column's cells.
        profile: Its content.
        is_weighted: By experiment, whether propensities account for any column that predicts the arm.
        levels: Of the tests.
    """
    values, categories, value_fraction, has_single_rows = tables
    findings = FindingList(len(is_weighted))
    may_be_state = has_single_rows and profile.kind == "number" and not profile.is_attribute
    if not categories.is_binned:
        findings.clear(categories.is_constant & (values is None or values.value_counts < 2), "constant")
    if values:
        if may_be_state and findings.is_open(values.is_nested):
            findings.clear(categories.is_arm_state, "arm_state")
        classify_nested_values(values, profile, findings, levels, value_fraction)
    findings.clear(is_weighted, "propensity_weighted")
    if categories.trials.is_totals and not profile.is_attribute and profile.kind == "number":
        # The bins of an amount are shared by the arms whether or not the amount is a key.
        is_key = values is not None and CategoryTable(values.trials, values.coding).is_key_of_totals
        findings.clear(np.logical_not(is_key), "further_total")
    if not findings.is_open(True):
        return findings
    rules = CategoryRules(categories, profile, levels, may_be_state, value_fraction)
    if values:
        _classify_by_value(values, rules, findings)
    rules.apply(findings)
    if values:
        classify_pairs(values, profile, findings)
        findings.clear((values.value_counts == values.trial_counts) & (values.value_counts > 1), "unique_id")
    return findings


def is_doubtful(tables: ColumnTables, profile: ColumnProfile, findings: FindingList) -> bool:
    """Return whether the sample that `tables` come from shows a possible suspect or cluster."""
    if findings.is_settled:
        return False
    if findings.needs_all_rows or findings.has_suspect:
        return True
    values = tables.values
    may_be_cluster = values is not None and (values.looks_unique | values.is_nested).any()
    return bool(may_be_cluster and not profile.is_row_number)
