"""The account of every column of the input, for each experiment of a batch."""

import numpy as np

from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.screening.column_table import ColumnRow, list_column_rows
from banditstats.analysis.tables.grouped import GroupedColumns


def build_column_check_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each experiment and column."""
    experiment_rows = list(map(list_column_rows, batch.analysis.column_reports))
    experiment_index = np.repeat(np.arange(len(experiment_rows)), list(map(len, experiment_rows)))
    cells = np.array([row for rows in experiment_rows for row in rows], object)
    columns = cells.reshape(-1, len(ColumnRow._fields)).T
    return GroupedColumns(experiment_index, dict(zip(ColumnRow._fields, columns, strict=True)))
