"""The sums of the parts into which one column divides a log, and what they show."""

import collections
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.names import fold_label
from banditstats.data.schema.fields import Field, Schema

_MIN_IRREGULAR_TRIALS = 100  # smaller counts agree by chance
_ROUND_COUNT_DIVISOR = 10
_NUMBER_PATTERN = re.compile(r"\d+")


class Contrast(NamedTuple):
    """The thresholds from which the highest and the lowest mean of the parts count as very different.

    Attributes:
        min_ratio: Of the means, or of the odds if both are proportions.
        min_z_score: Of their difference.
    """

    min_ratio: float
    min_z_score: float


class PartSums(NamedTuple):
    """The sums of the first reward in each part.

    Attributes:
        labels: The column's values, sorted.
        trials: With shape (part, arm).
        reward_sums: With shape (part,).
        square_sums: With shape (part,).
    """

    labels: Array
    trials: Array
    reward_sums: Array
    square_sums: Array

    @classmethod
    def from_columns(cls, columns: Mapping[str, Array]) -> Self:
        """Return the sums of rows with the columns `part`, `arm`, `trials`, `rewards` and `squares`."""
        spellings = columns["part"].astype(str)
        folded_labels = [fold_label(label) for label in spellings.tolist()]
        _, first_index, part_index = np.unique(folded_labels, return_index=True, return_inverse=True)
        labels = spellings[first_index]
        arms, arm_index = np.unique(columns["arm"].astype(str), return_inverse=True)
        trials = np.zeros((len(labels), len(arms)))
        np.add.at(trials, (part_index, arm_index), np.nan_to_num(columns["trials"]))
        reward_sums, square_sums = (
            np.bincount(part_index, np.nan_to_num(columns[name]), len(labels))
            for name in ("rewards", "squares")
        )
        return cls(labels, trials, reward_sums, square_sums)

    def select(self, mask: Array) -> PartSums:
        """Return the parts for which `mask`, with shape (part,), is true."""
        return PartSums(*(array[mask] for array in self))

    def select_comparisons(self) -> PartSums:
        """Return the parts that have several arms. A copy of the arm column has none."""
        return self.select(np.count_nonzero(self.trials, axis=1) >= 2)

    def select_equal_trials(self) -> PartSums | None:
        """Return the parts that have the same trials in each arm, if they are several and a majority."""
        most_common = collections.Counter(map(tuple, self.trials.tolist())).most_common(1)
        if not most_common:
            return None
        [(trials, part_count)] = most_common
        if part_count < 2 or 2 * part_count <= len(self.labels):
            return None
        return self.select((self.trials == trials).all(axis=1))

    @property
    def has_irregular_trials(self) -> bool:
        """Whether the first part's trials look like the outcome of a randomization, and not like a plan."""
        trials = self.trials[0][self.trials[0] > 0]
        is_round = (trials % _ROUND_COUNT_DIVISOR == 0).all()
        return bool(trials.min() >= _MIN_IRREGULAR_TRIALS and np.ptp(trials) > 1 and not is_round)

    def has_contrast(self, contrast: Contrast) -> bool:
        """Return whether the highest and the lowest mean of the parts exceed both limits of `contrast`."""
        counts = self.trials.sum(axis=1)
        means = safe_divide(self.reward_sums, counts, 0)
        extremes = [means.argmin(), means.argmax()]
        variances = np.maximum(safe_divide(self.square_sums, counts, 0) - means**2, 0)
        standard_error = np.sqrt(safe_divide(variances, counts, 0)[extremes].sum())
        low, high = means[extremes]
        if high - low <= contrast.min_z_score * standard_error:
            return False
        if low >= 0 and high <= 1:
            return bool(high * (1 - low) >= contrast.min_ratio * low * (1 - high))
        smaller, larger = sorted((abs(low), abs(high)))
        return bool(low < 0 < high or larger >= contrast.min_ratio * smaller)


def _build_reward_aggregates(schema: Schema) -> dict[str, str]:
    """Return SQL for the sums of the first reward and of its square over the trials."""
    if not schema.rewards:  # the rewards come from events
        return {"rewards": "sum(0.0)", "squares": "sum(0.0)"}
    reward = next(iter(schema.rewards.values())).alias
    if schema.dispersion:
        square = f"{reward} * {reward} + {schema.variance_sql}"
        return {"rewards": f"sum(trials * {reward})", "squares": f"sum(trials * ({square}))"}
    square = reward if schema.trials else f"{reward} * {reward}"
    return {"rewards": f"sum({reward})", "squares": f"sum({square})"}


def build_parts_query(schema: Schema, field: Field) -> GroupedQuery:
    """Return the query whose columns `PartSums.from_columns` reads, with a part for each value of `field`."""
    keys = {"part": field.alias, "arm": "arm"}
    aggregates = {"trials": "sum(trials)", **_build_reward_aggregates(schema)}
    return GroupedQuery(keys, aggregates, f"arm IS NOT NULL AND {field.alias} IS NOT NULL")


def is_numbered(labels: Collection[str]) -> bool:
    """Return whether `labels` differ only in their numbers, as those of blocks, visits and dates do."""
    stems = {_NUMBER_PATTERN.sub("0", label) for label in labels}
    return len(stems) == 1 and "0" in stems.pop()
