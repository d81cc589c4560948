"""One scan that sums all rows by each column on which the sample was inconclusive."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.relation import LogRelation
from banditstats.data.screening.cells import (
    ZERO_REWARD_CLASS,
    Cells,
    CodedCells,
    build_is_trial_sql,
    build_trial_sql,
    encode_labels,
    factorize,
    has_success_counts,
    split_successes,
    take_cells,
)
from banditstats.data.screening.columns import SpareColumn, TrialUnit, list_fields
from banditstats.data.screening.masking import build_masked_number_sql, build_masked_text_sql
from banditstats.data.screening.sample import RewardScale, RowSample

logger = logging.getLogger(__name__)

_MAX_TIME_BINS = 20
_MAX_TIME_BINS_OF_TOTALS = 2_000  # a row of totals is compared with those of its own time
_MIN_ROWS_PER_TIME_BIN = 1_000
_MAX_BLOCKS = 1_000  # in the sample; beyond it only some blocks are summed, to bound the result


class GroupingKey(NamedTuple):
    """A column's categories in SQL.

    Attributes:
        column: None for the row number.
        edges: The upper limits of its bins, or None to group by its values.
        value_fraction: The proportion of its values to sum, each with all of its rows.
    """

    column: SpareColumn | None
    edges: Array | None = None
    value_fraction: float = 1


class AggregatedLog(NamedTuple):
    """The sums for each grouping key, with the names of their experiment and arm indices."""

    experiments: list[str]
    arms: list[str]
    tables: list[CodedCells]


def _build_bin_code_sql(number: str, edges: Array) -> str:
    """Return SQL for `compute_bin_codes`."""
    cases = "".join(
        f" WHEN {number} <= {sql.format_double(edge)} THEN {code}" for code, edge in enumerate(edges, 1)
    )
    return f"CASE WHEN {number} = 0 THEN 0{cases} WHEN {number} IS NOT NULL THEN {len(edges) + 1} END"


def _build_value_sql(log: LogRelation, key: GroupingKey) -> str:
    if key.column is None:
        return "row_number() OVER ()"
    build_sql = build_masked_text_sql if key.edges is None else build_masked_number_sql
    return build_sql(log, key.column)


def _build_label_sql(log: LogRelation, key: GroupingKey, value: str) -> str:
    """Return SQL for the category of `value` as text, which is NULL only if the value is not summed."""
    if key.edges is not None:
        return f"coalesce(({_build_bin_code_sql(value, key.edges)})::VARCHAR, '')"
    if key.value_fraction < 1:
        return f"CASE WHEN {log.backend.build_is_sampled_sql(value, key.value_fraction)} THEN {value} END"
    return f"coalesce({value}, '')"


def _build_time_bin_sql(log: LogRelation, sample: RowSample, experiment_count: int) -> str | None:
    times = sample.cells.time[np.isfinite(sample.cells.time)]
    rows_per_experiment = log.estimated_row_count / experiment_count
    bin_count = int(min(rows_per_experiment / _MIN_ROWS_PER_TIME_BIN, _MAX_TIME_BINS))
    if log.schema.trials:
        bin_count = _MAX_TIME_BINS_OF_TOTALS
    if not len(times) or bin_count < 2:
        return None
    start, end = np.quantile(times, [0.001, 0.999])  # an outlier would put all others in one bin
    if start == end:
        return None
    offset = f"(instant - {sql.format_double(start)}) * {sql.format_double(bin_count / (end - start))}"
    return f"floor(least(greatest({offset}, -1), {bin_count}))"


def _build_centered_sql(scale: RewardScale) -> str:
    mean = "mean"
    if np.isfinite(scale.low):
        mean = f"least(greatest(mean, {sql.format_double(scale.low)}), {sql.format_double(scale.high)})"
    return f"({mean} - {sql.format_double(scale.center)})"


class _CellQuery:
    """Builds the query: a row for each trial, then its keys, then the sums for each grouping set."""

    def __init__(
        self,
        log: LogRelation,
        sample: RowSample,
        keys: Sequence[GroupingKey],
        unit: TrialUnit | None,
        experiment_count: int,
    ) -> None:
        self._unit = unit
        self._row_columns = build_trial_sql(log)
        self._condition = build_is_trial_sql(self._row_columns)
        block_count = sample.cells.block_index.max() + 1
        if log.block_sql and block_count > _MAX_BLOCKS:
            fraction = _MAX_BLOCKS / block_count * len(sample.positions) / log.estimated_row_count
            self._condition += (
                f" AND {log.backend.build_is_sampled_sql(log.block_sql, min(10 * fraction, 1))}"
            )
        self._labels = {}
        for index, key in enumerate(keys):
            self._row_columns[f"value_{index}"] = _build_value_sql(log, key)
            self._labels[f"label_{index}"] = _build_label_sql(log, key, f"value_{index}")

        self._keys: dict[str, str] = {
            name: name for name in ("arm", "experiment", "block") if name in self._row_columns
        }
        if time_bin := _build_time_bin_sql(log, sample, experiment_count):
            self._keys["time_bin"] = time_bin
        is_totals = log.schema.trials is not None and not unit
        if not is_totals:
            self._keys["reward_class"] = _build_bin_code_sql("mean", sample.reward_scale.edges)
        self.has_success_counts = is_totals and has_success_counts(log)
        centered = "mean" if self.has_success_counts else _build_centered_sql(sample.reward_scale)
        within = " + (trials - 1) * variance" if is_totals and "variance" in self._row_columns else ""
        self._terms = {
            "row_count": "1",
            "trial_count": "trials",
            "reward_sum": f"trials * {centered}",
            "square_sum": f"trials * {centered} * {centered}{within}",
        }

    @property
    def column_names(self) -> list[str]:
        """The columns of the result."""
        return ["key_index", "label", *self._keys, *self._terms]

    def _select_trials(self, relation: str) -> str:
        unit_column = {"unit_key": self._unit.key_sql} if self._unit else {}
        rows = f"SELECT {sql.list_aliased(self._row_columns | unit_column)} FROM {relation} AS log"
        rows += f" WHERE {self._condition}"
        if not self._unit:
            return rows
        unit_keys = [name for name in ("arm", "experiment") if name in self._row_columns]
        aggregates = {name: name if name in unit_keys else f"min({name})" for name in self._row_columns}
        aggregates["mean"] = "sum(unit_rows.mean * unit_rows.trials) / sum(unit_rows.trials)"
        aggregates["trials"] = "1"
        group_list = ", ".join([*unit_keys, "unit_key"])
        return f"SELECT {sql.list_aliased(aggregates)} FROM ({rows}) AS unit_rows GROUP BY {group_list}"

    def build_sql(self, relation: str) -> str:
        """Return the query on the log's rows `relation`."""
        columns = sql.list_aliased(self._keys | self._labels | self._terms)
        keyed = f"SELECT {columns} FROM ({self._select_trials(relation)}) AS trial_rows"
        key_list = ", ".join(self._keys)
        grouping_sets = ", ".join(f"({key_list}, {label})" for label in self._labels)
        # A grouping set has NULL for the labels of the other sets.
        cases = " ".join(f"WHEN {label} IS NOT NULL THEN {index}" for index, label in enumerate(self._labels))
        label = f"coalesce({', '.join(self._labels)}, NULL)"
        sums = ", ".join(f"sum({name})::DOUBLE AS total_{name}" for name in self._terms)
        return (
            f"SELECT CASE {cases} END AS key_index, {label} AS label, {key_list}, {sums}"
            f" FROM ({keyed}) AS keyed GROUP BY GROUPING SETS ({grouping_sets}) HAVING {label} IS NOT NULL"
        )


def _parse_number(label: str | None) -> float:
    try:
        return float(label or "nan")
    except ValueError:
        return np.nan


def _select_key(cells: Cells, columns: Mapping[str, Array], key_index: int, *, is_split: bool) -> CodedCells:
    indices = np.flatnonzero(columns["key_index"] == key_index)
    cells = take_cells(cells, indices)
    codes, labels = factorize(columns["label"][indices])
    coding = encode_labels(codes, labels, np.array(list(map(_parse_number, labels)))[codes])
    if not is_split:
        return CodedCells(cells, coding)
    cells, origins = split_successes(cells, cells.reward_sums)
    return CodedCells(cells, take_cells(coding, origins))


def aggregate_columns(
    log: LogRelation,
    sample: RowSample,
    keys: Sequence[GroupingKey],
    unit: TrialUnit | None,
    experiment_count: int,
) -> AggregatedLog:
    """Return the sums of all rows by each of `keys`. With `unit`, the rows of a unit are one trial."""
    fields = list_fields((key.column for key in keys if key.column), unit)
    logger.info("Aggregating %s by the spare columns %s", log.name, [field.column for field in fields])
    query = _CellQuery(log, sample, keys, unit, experiment_count)
    results = log.with_extra_fields(fields).run_query(query.build_sql)
    columns = dict(zip(query.column_names, results, strict=True))
    cell_count = len(columns["arm"])
    no_labels = np.full(cell_count, "", object)
    experiment_index, experiments = factorize(columns.get("experiment", no_labels))
    arm_index, arms = factorize(columns["arm"])
    cells = Cells(
        experiment_index=experiment_index,
        arm_index=arm_index,
        block_index=factorize(columns.get("block", no_labels))[0],
        time=columns.get("time_bin", np.full(cell_count, np.nan)),
        reward_class=columns.get("reward_class", np.full(cell_count, ZERO_REWARD_CLASS + 1)).astype(int),
        row_counts=columns["row_count"],
        trials=columns["trial_count"],
        reward_sums=columns["reward_sum"],
        reward_square_sums=columns["square_sum"],
    )
    tables = [
        _select_key(cells, columns, index, is_split=query.has_success_counts) for index in range(len(keys))
    ]
    return AggregatedLog(list(map(str, experiments)), list(map(str, arms)), tables)
