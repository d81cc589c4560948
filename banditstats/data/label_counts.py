"""Row counts by the stored arm and other columns, which cost a fraction of a scan that parses its values."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.arrays import Array
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field

logger = logging.getLogger(__name__)

MIN_PRECHECK_ROWS = 200_000  # below it, planning a further query costs about as much as it can save


class LabelCounts(NamedTuple):
    """Each array is by combination of values. With an executor, a combination occurs once for each file.

    Attributes:
        arms: As stored, so neither trimmed nor mapped by the option `labels`.
        values: For each field, its labels as stored, or its numbers.
        row_counts: The rows with those values.
    """

    arms: Array
    values: list[Array]
    row_counts: Array


def count_rows_by_label(log: LogRelation, fields: Sequence[Field], condition: str = "true") -> LabelCounts:
    """Return the counts of the rows that store an arm and meet `condition`. `log` must have `fields`."""
    logger.info("Counting the rows of %s by arm and %s", log.name, [field.column for field in fields])
    arm = log.schema.arm.raw_text_sql
    keys = {field.alias: field.raw_text_sql if field.kind == "label" else field.alias for field in fields}
    query = GroupedQuery({"arm": arm, **keys}, {"rows": "count(*)"}, f"{arm} IS NOT NULL AND {condition}")
    columns = query.name_columns(log.run_query(query.build_sql))
    return LabelCounts(columns["arm"], [columns[alias] for alias in keys], columns["rows"].astype(float))
