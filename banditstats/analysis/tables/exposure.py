"""Each arm's difference from the control by age."""

import numpy as np

from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.tables.grouped import (
    GroupedColumns,
    create_empty_columns,
    flatten_columns,
    merge_columns,
)

_ESTIMATE_COLUMNS = ("difference", "low", "high")


def build_exposure_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each metric, variant and age that has an estimate."""
    analysis = batch.analysis
    parts = [create_empty_columns(["metric", "arm", "age", *_ESTIMATE_COLUMNS])]
    for index, curves in enumerate(analysis.exposure_curves):
        arms = np.array(analysis.source.design.rows.arms[index], object)
        for curve in curves:
            estimates = dict(zip(_ESTIMATE_COLUMNS, curve.difference, strict=True))
            arm_index, columns = flatten_columns(
                {"metric": curve.metric, "arm": arms[:, None], "age": curve.ages, **estimates},
                np.isfinite(curve.difference.estimate),
            )
            parts.append(GroupedColumns(np.full(len(arm_index), index), columns))
    return merge_columns(parts)
