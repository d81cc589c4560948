"""The assignments that a log's columns of every arm's propensity predict."""

import numpy as np

from banditstats.data.aggregation.cells import CellTable, build_cell_table, build_series_keys
from banditstats.data.aggregation.statistics import ExpectedAssignments
from banditstats.data.names import normalize_name
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Schema

_MAX_ARMS_IN_FIRST_PASS = 6  # with more, a sum for each arm in every time bin costs more than a second scan
_COMPLETE_TRIALS = "CASE WHEN offered > 0.9 THEN trials END"  # of a row that has every arm's propensity


def _build_aggregates(schema: Schema) -> dict[str, str]:
    aggregates = {"complete_trials": f"sum({_COMPLETE_TRIALS})"}
    for index, field in enumerate(schema.arm_propensities.values()):
        aggregates[f"expected_trials_{index}"] = f"sum({_COMPLETE_TRIALS} * {field.alias} / offered)"
    return aggregates


def build_assignment_aggregates(schema: Schema) -> dict[str, str]:
    """Return the SQL aggregates that the first pass should add for `read_expected_assignments`, by name."""
    return _build_aggregates(schema) if 0 < len(schema.arm_propensities) <= _MAX_ARMS_IN_FIRST_PASS else {}


def read_expected_assignments(log: LogRelation, table: CellTable) -> list[ExpectedAssignments | None]:
    """Return each experiment's expected and observed trials, given the first pass's `table`."""
    schema = log.schema
    if not schema.arm_propensities:
        return [None for _ in table.groups]
    if "complete_trials" not in table.columns:
        keys = build_series_keys(schema)
        table = build_cell_table(log.aggregate(keys, _build_aggregates(schema)), schema)

    arms = tuple(schema.arm_propensities)
    exact_indices = {arm: index for index, arm in enumerate(arms)}
    normalized_indices = {normalize_name(arm): index for index, arm in enumerate(arms)} | exact_indices
    label_indices = [
        exact_indices.get(label, normalized_indices.get(normalize_name(label), len(arms)))
        for label in table.arms.labels
    ]
    arm_index = np.array(label_indices)[table.arms.codes]  # the last index collects arms without a column
    complete_trials = np.nan_to_num(table.columns["complete_trials"])
    expected_trials = [table.columns[f"expected_trials_{index}"] for index in range(len(arms))]
    return [
        ExpectedAssignments(
            arms=arms,
            expected_counts=np.array([np.nansum(column[cells]) for column in expected_trials]),
            observed_counts=np.bincount(arm_index[cells], complete_trials[cells], len(arms) + 1)[:-1],
        )
        for cells in table.get_group_slices()
    ]
