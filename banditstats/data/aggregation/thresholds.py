"""Thresholds that are quantiles of a whole column: the caps of winsorization, and the knots of a quantile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation import event_counts
from banditstats.data.aggregation.statistics import GroupKey
from banditstats.data.relation import LogRelation
from banditstats.data.sql import format_double, quote_literal
from banditstats.metrics.inputs import MetricInput

_MAX_KNOTS = 14
_KNOT_STANDARD_ERRORS = 3  # the distance of the inner knots from each arm's quantile

_Tail = Literal["<", ">"]


class Thresholds(NamedTuple):
    """One input's lower and upper cap, or its knots.

    Attributes:
        group_keys: The columns that select a group's thresholds.
        by_group: The thresholds. Every group has as many.
        columns: The names under which `join` adds them to the rows.
        event_values: For a quantile of events, the relation of their values.
    """

    group_keys: Sequence[str]
    by_group: Mapping[GroupKey, Array]
    columns: Sequence[str]
    event_values: str | None = None

    def get_table(self, groups: Sequence[GroupKey]) -> Array:
        """Return the thresholds with shape (group, threshold). A group without values gets the first's."""
        default = next(iter(self.by_group.values()))
        return np.array([self.by_group.get(group, default) for group in groups])

    def join(self, relation: str) -> str:
        """Return `relation` with its group's thresholds in each row, and any counts of events at them."""
        joined = self._join_by_group(relation)
        if self.event_values is None:
            return joined
        return event_counts.join_event_counts(joined, self.event_values, self.columns, self.group_keys)

    def _join_by_group(self, relation: str) -> str:
        rows = []
        for group, values in self.by_group.items():
            labels = [quote_literal(getattr(group, key)) for key in self.group_keys]
            rows.append(f"({', '.join([*labels, *map(format_double, values)])})")
        table = f"(VALUES {', '.join(rows)}) AS thresholds({', '.join([*self.group_keys, *self.columns])})"
        if not self.group_keys:
            return f"(SELECT * FROM {relation} AS log CROSS JOIN {table})"
        return f"(SELECT * FROM {relation} AS log LEFT JOIN {table} USING ({', '.join(self.group_keys)}))"


def _build_quantile_sql(level: str) -> str:
    rank = f"least(greatest(ceil(size * ({level}) - 1e-9), 1), size)"
    return f"max(CASE WHEN value_rank = {rank} THEN amount END)"


def _query_quantiles(
    log: LogRelation, reward: str, keys: Sequence[str], levels: Sequence[str], tail: _Tail | None = None
) -> dict[GroupKey, Array]:
    """Return each group's quantiles, as R's type 1, with shape (arm, level).

    Args:
        log: The rows.
        reward: SQL for a row's value.
        keys: The group's columns. If "arm" is not among them, the arm axis has length 1.
        levels: SQL, in which `size` is the number of values with the same keys.
        tail: If given, only the values on this side of their group's median count.
    """
    partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
    group_by = f" GROUP BY {', '.join(keys)}" if keys else ""
    key_list = "".join(f"{key}, " for key in keys)

    def select_values(relation: str) -> str:
        condition = f"arm IS NOT NULL AND {reward} IS NOT NULL"
        return f"SELECT {key_list}{reward} AS amount FROM {relation} AS log WHERE {condition}"

    def rank_values(relation: str) -> str:
        return (
            f"(SELECT {key_list}amount, row_number() OVER ({partition} ORDER BY amount) AS value_rank,"
            f" count(*) OVER ({partition}) AS size FROM {relation} AS amounts)"
        )

    def select_quantiles(relation: str) -> str:
        if tail:
            median = f"{_build_quantile_sql('0.5')} OVER ({partition})"
            with_median = (
                f"(SELECT {key_list}amount, {median} AS middle FROM {rank_values(relation)} AS ranked)"
            )
            relation = f"(SELECT * FROM {with_median} AS with_median WHERE amount {tail} middle)"
        quantiles = [
            f"{_build_quantile_sql(level)} AS quantile_{index}" for index, level in enumerate(levels)
        ]
        return f"SELECT {key_list}{', '.join(quantiles)} FROM {rank_values(relation)} AS ranked{group_by}"

    columns = log.run_query(select_values, select_quantiles)
    labels = {key: columns[index] for index, key in enumerate(keys) if key != "arm"}
    rows_by_group = defaultdict(list)
    for index, row in enumerate(np.column_stack(columns[len(keys) :]).astype(float)):
        rows_by_group[GroupKey(**{key: values[index] for key, values in labels.items()})].append(row)
    return {group: np.array(rows) for group, rows in rows_by_group.items()}


def _fit_caps(
    log: LogRelation, reward: str, levels: tuple[float, float], keys: Sequence[str]
) -> dict[GroupKey, Array]:
    """Return the lower and the upper cap of each group.

    In a sparse column one value, usually 0, fills most rows, and a quantile of all rows can equal it or lie
    just beyond it. If a cap would clip over half of the values on its side, it is fitted on those alone.
    """
    lower_level, upper_level = levels
    # The two probe quantiles of a side are equal only if one tied value spans them.
    probe_levels = [0.75, min(2 * lower_level, 0.5), 0.25, max(2 * upper_level - 1, 0.5)]
    quantiles = _query_quantiles(
        log, reward, keys, [format_double(level) for level in (*levels, *probe_levels)]
    )
    caps = {group: table[0, :2] for group, table in quantiles.items()}
    tails: tuple[_Tail, ...] = ("<", ">")
    for side, tail in enumerate(tails):
        probes = slice(2 + 2 * side, 4 + 2 * side)
        sparse_groups = {group for group, table in quantiles.items() if np.ptp(table[0, probes]) == 0}
        if not sparse_groups or levels[side] in (0, 1):
            continue
        tail_caps = _query_quantiles(log, reward, keys, [format_double(levels[side])], tail)
        for group, [[tail_cap]] in tail_caps.items():
            if group in sparse_groups and not np.isnan(tail_cap):
                caps[group][side] = tail_cap
    return caps


def _subsample_evenly(values: Array, max_count: int) -> Array:
    distinct = np.unique(values)
    indices = np.linspace(0, len(distinct) - 1, min(max_count, len(distinct))).round().astype(int)
    return np.asarray(distinct[np.unique(indices)])


def _choose_knots(quantiles: Array) -> Array:
    """Return the knots that all arms share. Each arm has its quantile, two inner and two outer knots."""
    centers = _subsample_evenly(quantiles[:, 0], _MAX_KNOTS - 4)
    inner_knots = _subsample_evenly(quantiles[:, 1:3], _MAX_KNOTS - 2 - len(centers))
    return np.unique([*centers, *inner_knots, quantiles[:, 3].min(), quantiles[:, 4].max()])


def _fit_knots(log: LogRelation, reward: str, quantile: float, keys: Sequence[str]) -> dict[GroupKey, Array]:
    """Return each group's knots, padded to one length with the last. The outer ones allow for drift."""
    level = format_double(quantile)
    inner_offset = f"{_KNOT_STANDARD_ERRORS} * sqrt({level} * (1 - {level}) / size)"
    outer_offset = f"greatest(3 * {inner_offset}, {format_double(min(quantile, 1 - quantile) / 2)})"
    levels = [
        level,
        *(f"{level} {sign} {offset}" for offset in (inner_offset, outer_offset) for sign in "-+"),
    ]
    quantiles = _query_quantiles(log, reward, [*keys, "arm"], levels)
    knots = {group: _choose_knots(table) for group, table in quantiles.items()}
    knot_count = max(map(len, knots.values()), default=1)
    return {group: np.pad(values, (0, knot_count - len(values)), "edge") for group, values in knots.items()}


def _expand_to_events(log: LogRelation, event_values: str) -> LogRelation:
    return log.with_transform(
        lambda relation: event_counts.join_event_values(log.transform(relation), event_values)
    )


def fit_thresholds(
    log: LogRelation, metric_input: MetricInput, group_keys: Sequence[str], prefix: str
) -> Thresholds:
    """Return the caps or knots of `metric_input` for each group, as columns that start with `prefix`."""
    reward = log.build_reward_sql(log.schema.rewards[metric_input.column])
    event_values = event_counts.materialize_event_values(log, metric_input.column)
    if event_values is not None:
        log = _expand_to_events(log, event_values)
        reward = event_counts.EVENT_VALUE
    if metric_input.cap is not None:
        by_group = _fit_caps(log, reward, metric_input.cap, group_keys) or {GroupKey(): np.zeros(2)}
    else:
        assert metric_input.quantile is not None
        knots = _fit_knots(log, reward, metric_input.quantile, group_keys)
        by_group = knots or {GroupKey(): np.zeros(1)}
    count = len(next(iter(by_group.values())))
    return Thresholds(group_keys, by_group, [f"{prefix}_{index}" for index in range(count)], event_values)
