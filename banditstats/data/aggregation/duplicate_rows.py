"""The search for duplicate rows, which suggest that a trial was logged twice.

The first pass groups a sample of the rows by a hash. Only if some hashes are equal is the log read again,
to compare those rows exactly and in all columns.
"""

import logging
import math
import re

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.cells import (
    CellTable,
    build_cell_table,
    build_series_keys,
    index_arms,
)
from banditstats.data.aggregation.statistics import DuplicateRows, SufficientStatistics
from banditstats.data.copies import CopyRelation
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.schema.lookup import merge_headers
from banditstats.data.screening.columns import find_unreadable_columns
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

_MAX_SEARCHED_ROWS = 50_000  # a longer log is sampled down to about this
_MAX_OTHER_COLUMNS = 200
_MIN_DISTINCT_TIME_RATIO = 0.1  # of the sample; coarser timestamps cannot tell visitors apart
_MIN_DUPLICATE_RATIO = 0.98  # of rows that share a timestamp, in a log without units
# The row numbers that R, pandas and readr add on export differ even between copies of a row.
_ROW_NUMBER_NAME = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__")


def _choose_sampling_interval(log: LogRelation, max_cells: int) -> int:
    """Return n, where one row in n is searched. 0 if no unit id or timestamp could tell equal rows apart."""
    if isinstance(log, CopyRelation):  # the original has been searched
        return 0
    if log.schema.trials or log.join_report or not log.backend.can_fetch_rows:
        return 0
    sample = log.sample_profile
    has_fine_timestamps = (
        sample.distinct_counts.get("instant", 0) > _MIN_DISTINCT_TIME_RATIO * sample.row_count
    )
    if not (log.schema.unit or has_fine_timestamps):
        return 0
    sample_size = min(_MAX_SEARCHED_ROWS, max_cells / 4)
    return 1 << max(0, math.ceil(math.log2(max(log.estimated_row_count, 1) / sample_size)))


def _count_repeats(series_index: Array, keys: Array, row_counts: Array, series_count: int) -> Array:
    """Return, for each series, its rows beyond the first of each key. A key may occur once for each file."""
    _, key_codes = np.unique(keys, return_inverse=True)
    distinct_pairs = np.unique(key_codes * series_count + series_index)
    distinct_counts = np.bincount(distinct_pairs % series_count, minlength=series_count)
    return np.bincount(series_index, row_counts, series_count) - distinct_counts


class DuplicateSearch:
    """The search in one log. The first pass must group by `build_keys`."""

    def __init__(self, log: LogRelation, max_cells: int, *, has_unique_units: bool) -> None:
        self._log = log
        self._sampling_interval = _choose_sampling_interval(log, max_cells)
        self._has_unique_units = has_unique_units
        self._identity_fields = [field for field in (log.schema.unit, log.schema.timestamp) if field]

    def _build_sampling_condition(self) -> str:
        """Return SQL for whether a row is searched. The hash selects all copies of a row, or none."""
        aliases = [field.alias for field in self._identity_fields]
        if self._log.schema.unit and self._log.executor:  # the id's type may differ between files
            aliases[0] = self._log.backend.build_id_text_sql("unit")
        return f"{aliases[0]} IS NOT NULL AND hash({', '.join(aliases)}) & {self._sampling_interval - 1} = 0"

    def _list_compared_columns(self) -> list[str]:
        schema = self._log.schema
        columns = [field.alias for field in schema.rewards.values()]
        if schema.has_propensity:
            columns.append("propensity")
        if schema.timestamp:
            columns.append("instant")
        if schema.unit:
            columns.append(self._log.backend.build_id_text_sql("unit"))
        return columns

    def build_keys(self) -> dict[str, str]:
        """Return the SQL of the grouping keys that the first pass must add, by name."""
        if not self._sampling_interval or self._has_unique_units:
            return {}
        row_hash = f"(hash({', '.join(self._list_compared_columns())}) >> 11)::DOUBLE"  # 53 bits are exact
        return {"row_hash": f"CASE WHEN {self._build_sampling_condition()} THEN {row_hash} END"}

    def _list_other_fields(self) -> list[Field]:
        """Return the columns that the first pass does not compare."""
        schema = self._log.schema
        tables = self._log.parser.tables
        compared = (schema.arm, schema.experiment, *self._identity_fields, *schema.rewards.values())
        excluded = {field.column for field in compared if field} | find_unreadable_columns(tables)
        names = [name for name in merge_headers(tables).header if name not in excluded]
        names = [name for name in names if not _ROW_NUMBER_NAME.fullmatch(name)][:_MAX_OTHER_COLUMNS]
        return [Field(name, f"other_{index}", is_optional=True) for index, name in enumerate(names)]

    def _count_exact_duplicates(self, statistics: SufficientStatistics) -> Array | None:
        """Return the duplicates in each series, comparing all columns. None if one is unreadable."""
        logger.info("Comparing all columns of the sampled rows, since some may be duplicates")
        schema = self._log.schema
        other_fields = self._list_other_fields()
        columns = [*self._list_compared_columns(), *(field.alias for field in other_fields)]
        keys = build_series_keys(schema)
        keys["digest"] = f"sha256(to_json([{', '.join(f'{column}::VARCHAR' for column in columns)}]))"
        try:
            wide_log = self._log.with_extra_fields(other_fields)
            result = wide_log.aggregate(keys, {"row_count": "count(*)"}, self._build_sampling_condition())
        except InputError:  # an unreadable value in an unused column skips this check, not the analysis
            return None
        table = build_cell_table(result, schema).expand_groups(statistics.groups)
        _, arm_index = index_arms(table, statistics.arms)
        offsets = statistics.compute_series_offsets()
        return _count_repeats(
            offsets[table.group_index] + arm_index,
            table.columns["digest"].astype(bytes),
            table.columns["row_count"],
            offsets[-1],
        )

    def _compute_min_duplicates(self, table: CellTable, is_sampled: Array) -> Array:
        """Return, by experiment, the duplicates that are too many to be coincidences.

        Without a unit, visitors share a timestamp by chance, and then some of them differ in arm or reward.
        """
        if self._log.schema.unit:
            return np.ones(len(table.groups))
        shared_time_counts = _count_repeats(
            table.group_index[is_sampled],
            table.columns["min_time"][is_sampled],
            table.columns["row_count"][is_sampled],
            len(table.groups),
        )
        return np.maximum(_MIN_DUPLICATE_RATIO * shared_time_counts, 1)

    def count_duplicates(
        self, table: CellTable, statistics: SufficientStatistics
    ) -> list[DuplicateRows | None]:
        """Return each experiment's duplicates, given the first pass's result in both of its forms."""
        if not self._sampling_interval:
            return [None for _ in table.groups]
        if self._has_unique_units:
            return [DuplicateRows(np.zeros(len(arms)), sampling_interval=1) for arms in statistics.arms]
        offsets = statistics.compute_series_offsets()
        is_sampled = ~np.isnan(table.columns["row_hash"])
        min_duplicates = self._compute_min_duplicates(table, is_sampled)
        hash_repeats = _count_repeats(
            (offsets[statistics.group_index] + statistics.arm_index)[is_sampled],
            table.columns["row_hash"][is_sampled],
            table.columns["row_count"][is_sampled],
            offsets[-1],
        )
        is_suspect = np.add.reduceat(hash_repeats, offsets[:-1]) >= min_duplicates
        exact_counts = self._count_exact_duplicates(statistics) if is_suspect.any() else hash_repeats
        results: list[DuplicateRows | None] = []
        for index, arms in enumerate(statistics.arms):
            arm_counts = np.zeros(len(arms))
            if is_suspect[index]:
                if exact_counts is None:
                    results.append(None)
                    continue
                experiment_counts = exact_counts[offsets[index] : offsets[index + 1]]
                if experiment_counts.sum() >= min_duplicates[index]:
                    arm_counts = experiment_counts
            results.append(DuplicateRows(arm_counts, self._sampling_interval))
        return results
