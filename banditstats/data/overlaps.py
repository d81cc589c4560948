"""Queries on the units that several experiments of a log share."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.relation import LogRelation
from banditstats.data.sql import quote_literal, quote_literals

logger = logging.getLogger(__name__)

MIN_SHARED_UNITS = 30
MAX_PAIRS = 100
MAX_EXPERIMENTS = 50  # among which pairs are sought, unless the overlap is sparse
# Limits on the rows of a self-join, which has k·(k − 1) for a unit in k experiments.
_MAX_SPARSE_JOIN_ROWS = 4_000_000
_MAX_JOIN_ROWS = 40_000_000
_LABEL_SEPARATOR = ":"
_ASSIGNMENTS_TABLE = "overlap_assignments"


class ExperimentPair(NamedTuple):
    """An experiment, another whose arms divide its units, and the number of units that are in both."""

    experiment: str
    other: str
    unit_count: int


class PairSelection(NamedTuple):
    """The pairs to test, each in both orders. `is_truncated` says that a limit left out others."""

    pairs: Sequence[ExperimentPair]
    is_truncated: bool


class JointAssignments(NamedTuple):
    """The shared units by pair, arm and arm of the other experiment. Each array has one item for each cell.

    Attributes:
        pair_index: Into the pairs that were given.
        arms: Labels in the pair's `experiment`.
        other_arms: Labels in its `other`.
        observed_counts: Of units.
        expected_counts: Under independent assignment within the time periods and blocks of `experiment`.
    """

    pair_index: Array
    arms: Array
    other_arms: Array
    observed_counts: Array
    expected_counts: Array


def has_shared_units(log: LogRelation) -> bool:
    """Return whether some unit is in two experiments. Without both columns it runs no query."""
    if log.schema.experiment is None or log.schema.unit is None:
        return False
    logger.info("Searching for units that are in several experiments")
    [units] = dataclasses.replace(log, executor=None).run_query(
        lambda relation: (
            f"SELECT 1 AS is_shared FROM {relation} AS log WHERE unit IS NOT NULL"
            " GROUP BY unit HAVING min(experiment) <> max(experiment) LIMIT 1"
        )
    )
    return len(units) > 0


def parse_segment_label(label: str) -> tuple[int, str]:
    """Return the pair's index and the other experiment's arm in a label of `UnitAssignments.add_segment`."""
    pair_index, _, arm = label.partition(_LABEL_SEPARATOR)
    return int(pair_index), arm


def _build_pair_table_sql(pairs: Sequence[ExperimentPair]) -> str:
    rows = [
        f"({index}, {quote_literal(pair.experiment)}, {quote_literal(pair.other)})"
        for index, pair in enumerate(pairs)
    ]
    return f"(VALUES {', '.join(rows)}) AS pairs(pair_index, experiment, other)"


class UnitAssignments:
    """The arm of each unit in each of some experiments. A unit that was in several arms of one has none."""

    def __init__(self, log: LogRelation, experiments: Sequence[str]) -> None:
        """`log` must have no executor, since a unit's rows may be in different files."""
        self._backend = log.backend
        instant = "min(instant)" if log.has_time else "0"
        block = f"min({log.block_sql})" if log.block_sql else "0"
        self._table = log.backend.materialize(
            _ASSIGNMENTS_TABLE,
            f"SELECT experiment, unit, min(arm) AS first_arm, {instant} AS assigned_at, {block} AS unit_block"
            f" FROM {log.transform(log.row_query.relation)} AS log WHERE arm IS NOT NULL AND unit IS NOT NULL"
            f" AND trials > 0 AND experiment IN ({quote_literals(experiments)})"
            " GROUP BY experiment, unit HAVING min(arm) = max(arm)",
        )

    def _choose_experiments(self) -> tuple[list[str], bool]:
        """Return the experiments among which to seek pairs, and whether any were left out."""
        degrees = f"SELECT unit, count(*) AS degree FROM {self._table} AS assigned GROUP BY unit"
        names, unit_counts, partner_counts = self._backend.fetch_columns(
            "SELECT experiment, count(*) AS unit_count, sum(degree - 1)::DOUBLE AS partner_count"
            f" FROM {self._table} AS assigned JOIN ({degrees} HAVING count(*) > 1) AS degrees USING (unit)"
            f" GROUP BY experiment HAVING count(*) >= {MIN_SHARED_UNITS} ORDER BY 2 DESC, 1"
        )
        if partner_counts.sum() <= _MAX_SPARSE_JOIN_ROWS:
            return names.tolist(), False
        count = min(len(names), MAX_EXPERIMENTS)
        while (
            count > 2 and np.minimum(partner_counts, unit_counts * (count - 1))[:count].sum() > _MAX_JOIN_ROWS
        ):
            count -= 1
        return names[:count].tolist(), count < len(names)

    def select_pairs(self) -> PairSelection:
        """Return the `MAX_PAIRS` pairs that share the most units, if they share `MIN_SHARED_UNITS`."""
        experiments, is_truncated = self._choose_experiments()
        if len(experiments) < 2:
            return PairSelection([], is_truncated=False)
        chosen = (
            f"(SELECT * FROM {self._table} AS assigned WHERE experiment IN ({quote_literals(experiments)}))"
        )
        rows = self._backend.fetch_rows(
            f"SELECT a.experiment, b.experiment, count(*) FROM {chosen} AS a JOIN {chosen} AS b"
            " ON a.unit = b.unit AND a.experiment < b.experiment GROUP BY 1, 2"
            f" HAVING count(*) >= {MIN_SHARED_UNITS} ORDER BY 3 DESC, 1, 2 LIMIT {MAX_PAIRS + 1}"
        )
        pairs = []
        for first, second, unit_count in rows[:MAX_PAIRS]:
            pairs += [
                ExperimentPair(first, second, int(unit_count)),
                ExperimentPair(second, first, int(unit_count)),
            ]
        return PairSelection(pairs, is_truncated or len(rows) > MAX_PAIRS)

    def _select_other_arms(self, pairs: Sequence[ExperimentPair]) -> str:
        return (
            "SELECT pairs.experiment, pair_index, unit, first_arm AS other_arm"
            f" FROM {self._table} AS assigned JOIN {_build_pair_table_sql(pairs)}"
            " ON assigned.experiment = pairs.other"
        )

    def add_segment(self, pairs: Sequence[ExperimentPair], relation: str) -> str:
        """Return each row of `relation` once for each of its pairs, with the other's arm in `segment`."""
        label = f"pair_index::VARCHAR || {quote_literal(_LABEL_SEPARATOR)} || other_arm"
        segments = (
            f"SELECT experiment, unit, {label} AS segment FROM ({self._select_other_arms(pairs)}) AS others"
        )
        return f"(SELECT * FROM {relation} AS log JOIN ({segments}) AS segments USING (experiment, unit))"

    def count_joint_assignments(
        self, pairs: Sequence[ExperimentPair], *, by_period: bool
    ) -> JointAssignments:
        """Return the table of arms of each pair. `by_period` allows for an allocation that changes."""
        # Periods of 2√n units keep the bias from a change within one period far below the standard error.
        rank = "rank() OVER (PARTITION BY experiment ORDER BY assigned_at)"
        period = f"floor({rank} / (2 * sqrt(count(*) OVER (PARTITION BY experiment))))" if by_period else "0"
        units = (
            f"SELECT *, {period} AS unit_period FROM {self._table} AS assigned"
            f" WHERE experiment IN ({quote_literals(dict.fromkeys(pair.experiment for pair in pairs))})"
        )
        stratum = "pair_index, unit_period, unit_block"
        tables: Mapping[str, str] = {
            "cells": (
                f"SELECT {stratum}, first_arm, other_arm, count(*)::DOUBLE AS size FROM ({units}) AS units"
                f" JOIN ({self._select_other_arms(pairs)}) AS others USING (experiment, unit)"
                f" GROUP BY {stratum}, first_arm, other_arm"
            ),
            "arms": f"SELECT {stratum}, first_arm, sum(size) AS size FROM cells GROUP BY 1, 2, 3, 4",
            "other_arms": (
                f"SELECT {stratum}, other_arm, sum(size) / sum(sum(size)) OVER (PARTITION BY {stratum})"
                f" AS proportion FROM cells GROUP BY {stratum}, other_arm"
            ),
            "terms": (
                "SELECT pair_index, first_arm, other_arm, size AS observed, 0 AS expected FROM cells"
                " UNION ALL SELECT pair_index, first_arm, other_arm, 0, size * proportion"
                f" FROM arms JOIN other_arms USING ({stratum})"
            ),
        }
        definitions = ", ".join(f"{name} AS ({query})" for name, query in tables.items())
        pair_index, *columns = self._backend.fetch_columns(
            f"WITH {definitions} SELECT pair_index, first_arm, other_arm, sum(observed), sum(expected)"
            " FROM terms GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        )
        return JointAssignments(pair_index.astype(int), *columns)

    def close(self) -> None:
        """Release the table of assignments."""
        self._backend.drop_tables(_ASSIGNMENTS_TABLE)
