"""Columns whose rows belong to the experiments of a batch."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.arrays import Array
from banditstats.results import Columns


class GroupedColumns(NamedTuple):
    """Columns with the index of each row's experiment, which never decreases."""

    experiment_index: Array
    columns: dict[str, Array]

    def select(self, experiment: int) -> Columns:
        """Return the rows of one experiment."""
        start, stop = np.searchsorted(self.experiment_index, [experiment, experiment + 1])
        return {name: column[start:stop] for name, column in self.columns.items()}


def flatten_columns(columns: Mapping[str, Array | str], mask: Array) -> GroupedColumns:
    """Return a row for each true element of `mask` (experiment, ...). Columns are broadcast to its shape."""
    flattened = {
        name: np.broadcast_to(np.array(column, object) if isinstance(column, str) else column, mask.shape)[
            mask
        ]
        for name, column in columns.items()
    }
    return GroupedColumns(np.nonzero(mask)[0], flattened)


def merge_columns(parts: Sequence[GroupedColumns]) -> GroupedColumns:
    """Return the rows of all `parts` by experiment, and within an experiment in the order of `parts`."""
    parts = [part for part in parts if len(part.experiment_index)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    experiment_index = np.concatenate([part.experiment_index for part in parts])
    order = np.argsort(experiment_index, kind="stable")
    columns = {
        name: np.concatenate([part.columns[name] for part in parts])[order] for name in parts[0].columns
    }
    return GroupedColumns(experiment_index[order], columns)


def create_empty_columns(names: Sequence[str]) -> GroupedColumns:
    """Return a table without rows."""
    return GroupedColumns(np.zeros(0, int), {name: np.zeros(0) for name in names})


type TableBuilder = Callable[[AnalyzedBatch], GroupedColumns]


@dataclasses.dataclass(frozen=True, eq=False)
class BatchTables:
    """A batch of experiments, and those of its tables that have been built."""

    batch: AnalyzedBatch
    _tables: dict[TableBuilder, GroupedColumns] = dataclasses.field(default_factory=dict)

    def get_table(self, build_table: TableBuilder) -> GroupedColumns:
        """Return the table of all experiments, building it on first use."""
        if build_table not in self._tables:
            self._tables[build_table] = build_table(self.batch)
        return self._tables[build_table]
