"""Read a table with the reward of every arm in every round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aliases import ROUND_COLUMN_NAMES
from banditstats.data.names import normalize_name
from banditstats.data.options import FileOptions
from banditstats.data.schema.lookup import list_named_columns
from banditstats.data.sources.data_source import DataSource
from banditstats.data.sources.source_table import SourceTable
from banditstats.data.tables.reader import TableSpec, read_table
from banditstats.errors import validate_arm_labels


class RewardMatrix(NamedTuple):
    """The arm labels, and their rewards with shape (round, arm)."""

    arms: tuple[str, ...]
    rewards: Array


def _select_arm_columns(tables: Sequence[SourceTable]) -> Sequence[str]:
    columns = list_named_columns(tables[0])
    return validate_arm_labels(
        column for column in columns if normalize_name(column) not in ROUND_COLUMN_NAMES
    )


_REWARD_TABLE_SPEC = TableSpec(
    select_columns=_select_arm_columns,
    as_numbers=True,
    is_matrix=True,
    missing_value_message="leaves an arm without a reward. Fill it in.",
)


def read_rewards(source: DataSource, options: FileOptions) -> RewardMatrix:
    """Return the rewards in `source`, which has a column for each arm and a row for each round."""
    columns = read_table(source, options, _REWARD_TABLE_SPEC)
    rewards = np.ascontiguousarray(np.array(list(columns.values())).T)
    return RewardMatrix(arms=tuple(columns), rewards=rewards)
