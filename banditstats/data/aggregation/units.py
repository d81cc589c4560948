"""Queries on units: the proof that no unit has two rows, and the sums of each unit's rows."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.clusters import ClusterQuery
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.relation import LogRelation
from banditstats.data.sql import build_indicator, list_aliased

logger = logging.getLogger(__name__)

_MAX_HASHES = 20_000_000  # in memory at once; a longer log is scanned in several partitions
_MIN_LONG_LOG_ROWS = 500_000  # from here on, a scan costs far more than a query on the sample


def _are_distinct(values: Array) -> bool:
    """Return whether no two `values` are equal. It sorts them in place."""
    values.sort()
    return not np.any(values[1:] == values[:-1])


class UniqueUnitProof:
    """The attempt to prove that no unit has two rows in one experiment.

    Distinct hashes prove distinct ids, and sorting them is several times faster than grouping by id. Equal
    hashes prove nothing, so the caller must then group by the ids themselves.

    Attributes:
        holds: False once the proof has failed. True is final only after `verify`.
    """

    def __init__(self, log: LogRelation) -> None:
        self._log = log
        is_long = log.estimated_row_count >= _MIN_LONG_LOG_ROWS
        # Parsing a text file twice is slow, so its hashes come with the first pass, which takes more memory.
        self._joins_first_pass = is_long and log.estimated_row_count <= _MAX_HASHES and log.is_row_oriented
        self.holds = log.schema.unit is not None and not log.schema.trials and log.backend.can_fetch_rows
        if self.holds and is_long:
            self.holds = not self._has_repeats_in_sample()
        if self.holds and not self._joins_first_pass:
            self.holds = self._scan_hashes()

    @property
    def _hash_sql(self) -> str:
        # Each worker sees its own file's type of id, so only text hashes alike in all of them.
        unit = "unit" if self._log.executor is None else self._log.backend.build_id_text_sql("unit")
        return f"hash(experiment, {unit})" if self._log.schema.experiment else f"hash({unit})"

    def _has_repeats_in_sample(self) -> bool:
        hashes = f"CASE WHEN unit IS NOT NULL THEN {self._hash_sql} END"
        counts = self._log.aggregate_sample({"rows": "count(unit)", "units": f"count(DISTINCT {hashes})"})
        return bool(counts["units"] < counts["rows"])

    def _fetch_hashes(self, condition: str) -> Array:
        [hashes] = self._log.run_query(
            lambda relation: f"SELECT {self._hash_sql} FROM {relation} AS log WHERE {condition}"
        )
        return np.require(hashes, requirements="W")

    def _scan_hashes(self) -> bool:
        partition_count = math.ceil(max(self._log.estimated_row_count, 1) / _MAX_HASHES)
        logger.info("Testing whether unit ids are unique, in %d partition(s)", partition_count)
        conditions = ["unit IS NOT NULL"]
        if partition_count > 1:
            conditions = [
                f"unit IS NOT NULL AND {self._hash_sql} % {partition_count} = {index}"
                for index in range(partition_count)
            ]
        return all(_are_distinct(self._fetch_hashes(condition)) for condition in conditions)

    def build_aggregates(self) -> dict[str, str]:
        """Return the SQL aggregates that the first pass must add, by name."""
        if not (self.holds and self._joins_first_pass):
            return {}
        hashes = f"list({self._hash_sql}) FILTER (unit IS NOT NULL)"
        return {"unit_hashes": f"coalesce({hashes}, [])"}

    def verify(self, result: dict[str, Array]) -> bool:
        """Remove the hashes from the first pass's `result`, and return False if they refute the proof."""
        if "unit_hashes" not in result:
            return True
        self.holds = _are_distinct(np.concatenate(result.pop("unit_hashes")))
        self._joins_first_pass = False
        return self.holds


def build_unit_key_sql(log: LogRelation, *, has_missing_units: bool) -> str:
    """Return SQL for the grouping key of a row's unit."""
    # The id in its stored type groups faster than text, but cannot give each row without one its own key.
    return log.backend.unit_key_sql if has_missing_units or log.executor is not None else "unit"


class UnitRollup:
    """The first stage of a pass by unit, which gives one row for each group, arm and unit.

    Its rows have the keys, `trial_count`, the earliest `instant`, the smallest `propensity` and `block`, the
    mean `weight`, and each column that `add_sum` names. With `counts_arms` they have `arm_count`, the
    number of arms that the unit was in, `unit_trials`, its trials in all of them, and `is_sequential`,
    whether their time spans leave a gap between them.
    """

    def __init__(
        self, log: LogRelation, group_keys: Sequence[str], *, counts_arms: bool, has_missing_units: bool
    ) -> None:
        self._log = log
        self._group_keys = group_keys
        self._counts_arms = counts_arms
        self._sum_columns = {"sum(trials)" if log.schema.trials else "count(*)": "trial_count"}
        self._min_columns = []
        if log.has_time:
            self._min_columns.append("instant")
        if log.schema.has_propensity:
            self._min_columns.append("propensity")
        self._row_keys = {"unit_key": build_unit_key_sql(log, has_missing_units=has_missing_units)}
        if counts_arms and log.has_time:
            self.add_label("negated_end", "-instant")
        if log.block_sql:
            self.add_label("block", log.block_sql)
        if log.schema.weight:
            self._sum_columns["sum(weight * trials)"] = "weight_sum"

    def add_label(self, column: str, label_sql: str) -> str:
        """Add `column`, the smallest `label_sql` among each unit's rows, and return its name."""
        self._row_keys[column] = label_sql
        self._min_columns.append(column)
        return column

    def add_sum(self, aggregate: str) -> str:
        """Return the column that will hold `aggregate`, a sum or a count over each unit's rows."""
        return self._sum_columns.setdefault(aggregate, f"sum_{len(self._sum_columns)}")

    def _group_by_unit(self, relation: str, sums: Mapping[str, str]) -> str:
        keys = ", ".join([*self._group_keys, "arm", "unit_key"])
        aggregates = {**sums, **{column: f"min({column})" for column in self._min_columns}}
        return f"SELECT {keys}, {list_aliased(aggregates)} FROM {relation} AS keyed GROUP BY {keys}"

    def _sum_rows(self, relation: str) -> str:
        row_keys = list_aliased(self._row_keys)
        keyed = f"(SELECT *, {row_keys} FROM {relation} AS log WHERE arm IS NOT NULL AND trials > 0)"
        return self._group_by_unit(
            keyed, {column: aggregate for aggregate, column in self._sum_columns.items()}
        )

    def _add_arm_counts(self, units: str) -> str:
        """Join the few units that were in several arms, which is faster than a window function."""
        keys = ", ".join([*self._group_keys, "unit_key"])
        has_gap = "sum(-negated_end - instant) < max(-negated_end) - min(instant)"
        aggregates = {
            "arms": "count(*)",
            "all_trials": "sum(trial_count)",
            "is_sequential": build_indicator(has_gap) if self._log.has_time else "0",
        }
        crossovers = (
            f"SELECT {keys}, {list_aliased(aggregates)} FROM units GROUP BY {keys} HAVING count(*) > 1"
        )
        return (
            f"(WITH units AS (SELECT * FROM {units} AS unit_rows)"
            " SELECT units.*, coalesce(crossovers.arms, 1)::DOUBLE AS arm_count,"
            " coalesce(crossovers.all_trials, units.trial_count)::DOUBLE AS unit_trials, is_sequential"
            f" FROM units LEFT JOIN ({crossovers}) AS crossovers USING ({keys}))"
        )

    def aggregate(self, query: GroupedQuery | ClusterQuery) -> dict[str, Array]:
        """Return the results of `query` on the units."""

        def aggregate_units(units: str) -> str:
            if self._log.executor is not None:  # a unit has a row from each file that it is in
                sums = {column: f"sum({column})" for column in self._sum_columns.values()}
                units = f"({self._group_by_unit(units, sums)})"
            if self._log.schema.weight:
                units = f"(SELECT *, weight_sum / trial_count AS weight FROM {units} AS unit_sums)"
            if self._counts_arms:
                units = self._add_arm_counts(units)
            return query.build_sql(units)

        return query.name_columns(self._log.run_query(self._sum_rows, aggregate_units))
