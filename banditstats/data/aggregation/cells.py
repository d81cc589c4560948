"""Arrange the rows of a query's result as cells: sorted by group, with an arm index and a bin index."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.statistics import NO_TIME, Blocks, GroupKey
from banditstats.data.names import get_natural_sort_key
from banditstats.data.schema.constraints import validate_cardinality
from banditstats.data.schema.fields import Field, Schema


class EncodedLabels(NamedTuple):
    """The distinct labels in natural order, and each original label's index among them."""

    labels: list[str]
    codes: Array


class CellTable(NamedTuple):
    """A query's result, sorted by group.

    Attributes:
        columns: By name, each with one value for each cell.
        groups: In natural order.
        group_index: By cell, an index into `groups`.
        arms: The arm of each cell.
    """

    columns: Mapping[str, Array]
    groups: Sequence[GroupKey]
    group_index: Array
    arms: EncodedLabels

    def get_group_slices(self) -> list[slice]:
        """Return the cells of each group."""
        starts = np.searchsorted(self.group_index, np.arange(len(self.groups) + 1))
        return [slice(start, stop) for start, stop in itertools.pairwise(starts.tolist())]

    def expand_groups(self, groups: Sequence[GroupKey]) -> CellTable:
        """Return the same cells as those of `groups`, which include this table's, in the same order."""
        indices = {group: index for index, group in enumerate(groups)}
        new_index = np.array([indices[group] for group in self.groups], int)
        return self._replace(groups=groups, group_index=new_index[self.group_index])


def encode_labels(labels: Array, limited_field: Field | None = None) -> EncodedLabels:
    """Return `labels` as integer codes. Raise `InputError` if there are too many for `limited_field`."""
    label_list = labels.tolist()
    distinct_labels = set(label_list)
    if limited_field:
        validate_cardinality(limited_field, len(distinct_labels))
    sorted_labels = sorted(distinct_labels, key=get_natural_sort_key)
    indices = {label: index for index, label in enumerate(sorted_labels)}
    codes = np.fromiter(map(indices.__getitem__, label_list), int, len(label_list))
    return EncodedLabels(sorted_labels, codes)


def encode_blocks(labels: Array) -> Blocks:
    """Return each cell's block. There may be a million, so they are not put in natural order."""
    label_list = labels.tolist()
    indices = dict(zip(sorted(set(label_list)), itertools.count()))
    return Blocks(list(indices), np.fromiter(map(indices.__getitem__, label_list), int, len(label_list)))


def list_group_keys(schema: Schema, *, by_segment: bool = False) -> list[str]:
    """Return the columns that identify a group. They are also fields of `GroupKey`."""
    keys = ["experiment"] if schema.experiment else []
    return [*keys, "segment"] if by_segment else keys


def build_series_keys(schema: Schema, *, by_segment: bool = False) -> dict[str, str]:
    """Return the SQL of the keys of one arm of one group, by the names that `build_cell_table` reads."""
    return {key: key for key in (*list_group_keys(schema, by_segment=by_segment), "arm")}


def build_cell_table(columns: Mapping[str, Array], schema: Schema) -> CellTable:
    """Return the cells of `columns`, which have "arm", and may have "experiment" and "segment"."""
    arms = encode_labels(columns["arm"])
    single_label = EncodedLabels([""], np.zeros(len(arms.codes), int))
    if columns.keys().isdisjoint(GroupKey._fields):
        return CellTable(columns, [GroupKey()], single_label.codes, arms)

    experiments = single_label
    segments = single_label
    if "experiment" in columns:
        experiments = encode_labels(columns["experiment"], schema.experiment)
    if "segment" in columns:
        segments = encode_labels(columns["segment"])
    group_codes = experiments.codes * len(segments.labels) + segments.codes
    order = np.argsort(group_codes, kind="stable")
    is_group_start = np.diff(group_codes[order], prepend=-1) != 0
    groups = [
        GroupKey(experiments.labels[experiments.codes[cell]], segments.labels[segments.codes[cell]])
        for cell in order[is_group_start].tolist()
    ]
    value_names = [name for name in columns if name not in ("arm", *GroupKey._fields)]
    return CellTable(
        columns={name: columns[name][order] for name in value_names},
        groups=groups,
        group_index=np.cumsum(is_group_start) - 1,
        arms=arms._replace(codes=arms.codes[order]),
    )


def index_arms(
    table: CellTable, required_arms: Sequence[Collection[str]]
) -> tuple[list[tuple[str, ...]], Array]:
    """Return each group's arms in natural order, and each cell's index among those of its group.

    `required_arms` has, for each group, the arms that it must have even without cells.
    """
    labels = table.arms.labels
    pair_codes, pair_index = np.unique(
        table.group_index * len(labels) + table.arms.codes, return_inverse=True
    )
    pairs = [divmod(code, len(labels)) for code in pair_codes.tolist()]
    arm_sets = [set(arms) for arms in required_arms]
    for group, label in pairs:
        arm_sets[group].add(labels[label])

    @functools.cache  # most groups have the same arms
    def sort_arms(arms: frozenset[str]) -> tuple[str, ...]:
        return tuple(sorted(arms, key=get_natural_sort_key))

    group_arms = [sort_arms(frozenset(arms)) for arms in arm_sets]
    pair_arm_index = np.array([group_arms[group].index(labels[label]) for group, label in pairs], int)
    return group_arms, pair_arm_index[pair_index]


def rank_bins(group_index: Array, bins: Array) -> Array:
    """Return each cell's dense rank of `bins` within its group, or `NO_TIME` where its bin is NaN."""
    if not len(bins):
        return group_index
    _, bin_codes = np.unique(bins, return_inverse=True)  # NaN sorts last, so it shifts no rank
    ranks = bin_codes
    if group_index[-1] > 0:
        bin_count = bin_codes.max() + 1
        pair_codes, pair_index = np.unique(group_index * bin_count + bin_codes, return_inverse=True)
        group_starts = np.searchsorted(pair_codes, np.arange(group_index[-1] + 1) * bin_count)
        ranks = pair_index - group_starts[group_index]
    return np.where(np.isnan(bins), NO_TIME, ranks)
