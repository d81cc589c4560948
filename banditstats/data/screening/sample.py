"""The rows on which every spare column is tested first: all of a short log, or a sample of a long one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.relation import LogRelation
from banditstats.data.screening.cells import (
    Cells,
    Coding,
    build_is_trial_sql,
    build_trial_sql,
    compute_bin_codes,
    encode_labels,
    encode_numbers,
    factorize,
    has_success_counts,
    split_successes,
    take_cells,
)
from banditstats.data.screening.columns import SpareColumn, TrialUnit, list_fields
from banditstats.data.screening.masked_sample import fetch_masked_rows
from banditstats.data.screening.row_selection import fetch_sampled_rows, is_fully_fetched
from banditstats.stats.association import compute_quantile_edges

_REWARD_CLASS_COUNT = 16
_CLIPPED_FRACTION = 0.005  # of the distinct rewards at each end, so that no outlier decides a test


class RewardScale(NamedTuple):
    """How rewards are summed and classified.

    Attributes:
        low: Smaller rewards count as this.
        high: Larger rewards count as this.
        center: Subtracted from each reward, so that its square keeps its precision.
        edges: The upper limits of the classes of non-zero rewards.
    """

    low: float
    high: float
    center: float
    edges: Array


class SampledColumn(NamedTuple):
    """A column's values by cell, and its distinct texts in order of appearance (none for floats)."""

    coding: Coding
    labels: Sequence[str | None]


class RowSample(NamedTuple):
    """Trials in stored order. From a database they are in a fixed order, and their values are ranks.

    Attributes:
        experiments: The name of each experiment index.
        arms: The label of each arm index.
        cells: One for each row or unit, or two for each row of success counts.
        columns: By name.
        positions: By cell, its estimated row number in the whole log.
        reward_scale: As applied to `cells`.
        is_complete: Whether every row was fetched.
    """

    experiments: list[str]
    arms: list[str]
    cells: Cells
    columns: Mapping[str, SampledColumn]
    positions: Array
    reward_scale: RewardScale
    is_complete: bool


def _fetch_rows(log: LogRelation, columns: Sequence[SpareColumn], unit: TrialUnit | None) -> dict[str, Array]:
    expressions = build_trial_sql(log)
    is_trial = build_is_trial_sql(expressions)
    if unit:
        expressions["unit"] = unit.key_sql
    for column in columns:
        expressions[f"{column.field.alias}_number"] = column.number_sql
        if not column.is_float:
            expressions[f"{column.field.alias}_text"] = column.text_sql
    query = GroupedQuery({}, expressions, is_trial)
    return query.name_columns(fetch_sampled_rows(log, list_fields(columns, unit), query))


def _reduce_to_units(rows: dict[str, Array]) -> dict[str, Array]:
    """Return the first row of each unit in each experiment and arm, as one trial with its mean reward."""
    keys = np.zeros(len(rows["arm"]), np.int64)
    for name in rows.keys() & {"experiment", "arm", "unit"}:
        codes, labels = factorize(rows[name])
        keys = keys * len(labels) + codes
    _, first_rows, unit_index = np.unique(keys, return_index=True, return_inverse=True)
    means = np.bincount(unit_index, rows["mean"] * rows["trials"]) / np.bincount(unit_index, rows["trials"])
    order = np.argsort(first_rows)
    units = {name: column[first_rows[order]] for name, column in rows.items() if name != "variance"}
    return units | {"mean": means[order], "trials": np.ones(len(order))}


def _fit_reward_scale(means: Array, *, is_portfolio: bool) -> RewardScale:
    distinct = np.unique(means)
    # The rewards of one experiment may all lie in the tail of the others.
    clipped_count = 0 if is_portfolio else int(_CLIPPED_FRACTION * len(distinct))
    low, high = distinct[[clipped_count, -1 - clipped_count]] if clipped_count else (-np.inf, np.inf)
    edges = compute_quantile_edges(means[means != 0], _REWARD_CLASS_COUNT)
    return RewardScale(float(low), float(high), float(distinct[len(distinct) // 2]), edges)


def _encode_column(rows: Mapping[str, Array], column: SpareColumn) -> SampledColumn:
    numbers = np.asarray(rows[f"{column.field.alias}_number"], float)
    if column.is_float:
        return SampledColumn(encode_numbers(numbers), [])
    codes, labels = factorize(rows[f"{column.field.alias}_text"])
    return SampledColumn(encode_labels(codes, labels, numbers), labels)


def fetch_row_sample(
    log: LogRelation, columns: Sequence[SpareColumn], unit: TrialUnit | None
) -> RowSample | None:
    """Return rows from the whole length of `log`, with one query. None if no fetched row has a reward.

    With `unit`, the rows that share its key are one trial.
    """
    fetch_rows = _fetch_rows if log.backend.can_fetch_rows else fetch_masked_rows
    rows = fetch_rows(log, columns, unit)
    row_count = len(rows["arm"])
    if not row_count:
        return None
    rows["position"] = np.arange(row_count) * (log.estimated_row_count / row_count)
    if unit:
        rows = _reduce_to_units(rows)
    means = rows["mean"]
    trials = rows["trials"]
    no_labels = np.full(len(means), "", object)
    experiment_index, experiments = factorize(rows.get("experiment", no_labels))
    arm_index, arms = factorize(rows["arm"])
    scale = _fit_reward_scale(means, is_portfolio=log.schema.experiment is not None)
    centered = np.clip(means, scale.low, scale.high) - scale.center
    has_variance = "variance" in rows
    cells = Cells(
        experiment_index=experiment_index,
        arm_index=arm_index,
        block_index=factorize(rows.get("block", no_labels))[0],
        time=np.asarray(rows.get("instant", np.full(len(means), np.nan)), float),
        # A mean of many trials does not tell which of them had which reward.
        reward_class=np.ones(len(means), int) if has_variance else compute_bin_codes(means, scale.edges),
        row_counts=np.ones(len(means)),
        trials=trials,
        reward_sums=trials * centered,
        reward_square_sums=trials * centered**2 + (trials - 1) * rows.get("variance", 0),
    )
    sampled_columns = {column.name: _encode_column(rows, column) for column in columns}
    positions = rows["position"]
    if has_success_counts(log) and not unit:
        cells, origins = split_successes(cells, means * trials)
        positions = positions[origins]
        for name, (coding, labels) in sampled_columns.items():
            sampled_columns[name] = SampledColumn(take_cells(coding, origins), labels)
    return RowSample(
        experiments=list(map(str, experiments)),
        arms=list(map(str, arms)),
        cells=cells,
        columns=sampled_columns,
        positions=positions,
        reward_scale=scale,
        is_complete=is_fully_fetched(log),
    )
