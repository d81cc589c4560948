"""Policy trees of depth two, found by a penalized exhaustive search on sums over pairs of bins.

The sums are stacked along a leading layer axis. Layer 0 holds the variance of the rows' score differences,
which also measures the size of a group. Layer 1 + a holds the score of arm a minus that of arm 0.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.stats.binning import Binning

_VARIANCE = 0
_SCORES = slice(1, None)
_NO_SPLIT = -1

_MIN_CHILD_PROPORTION = 0.01  # of the total variance, on each side of a split
_ROOT_PENALTY_FACTOR = 0.5  # validation tests the tree afterwards, so a doubtful root split is allowed
_LEADING_ARM_COUNT = 3  # categories are ordered by the advantage of each of these arms
_BIN_STRIDE = 128  # exceeds every context's number of bins, so that a pair of bins has one integer key


class Condition(NamedTuple):
    """A test of one context. It holds for the bins that `bin_mask` selects, and so defines a split."""

    context_index: int
    bin_mask: Array

    def negate(self) -> Condition:
        """Return the condition of the other side of the split."""
        return Condition(self.context_index, ~self.bin_mask)


class Leaf(NamedTuple):
    """The arm for the rows that satisfy all `conditions`."""

    conditions: tuple[Condition, ...]
    arm_index: int

    def match_rows(self, bins: Mapping[int, Array] | Array, row_count: int) -> Array:
        """Return a mask of the leaf's rows. `bins[context_index]` has each row's bin."""
        is_match = np.ones(row_count, bool)
        for condition in self.conditions:
            is_match &= condition.bin_mask[bins[condition.context_index]]
        return is_match


PolicyTree = Sequence[Leaf]  # every row matches exactly one leaf


def assign_arms(tree: PolicyTree, bins: Mapping[int, Array] | Array, row_count: int) -> Array:
    """Return the index of each row's arm. `bins[context_index]` has each row's bin."""
    return np.asarray(np.sum([leaf.arm_index * leaf.match_rows(bins, row_count) for leaf in tree], axis=0))


def list_used_contexts(tree: PolicyTree) -> list[int]:
    """Return the indices of the contexts that the tree tests, in order of first use."""
    return list(dict.fromkeys(condition.context_index for leaf in tree for condition in leaf.conditions))


class _BinSubset(NamedTuple):
    """One side of a split, and the number of splits of its kind, which sets its multiplicity penalty."""

    bin_mask: Array
    family_size: int


def _list_threshold_subsets(binning: Binning, variances: Array) -> Iterator[_BinSubset]:
    bins = np.arange(len(binning))
    is_missing = bins == binning.missing_bin
    family_size = len(binning.thresholds)
    for first_upper_bin in range(1, binning.missing_bin):
        is_below = bins < first_upper_bin
        if variances[binning.missing_bin]:
            yield _BinSubset(is_below, family_size)
            yield _BinSubset(is_below | is_missing, family_size)
        else:  # no row has a missing value, so future ones join the larger side
            is_larger_side = variances[is_below].sum() > variances.sum() / 2
            yield _BinSubset(is_below | (is_missing & is_larger_side), family_size)


def _list_category_subsets(binning: Binning, bin_sums: Array, leading_arms: Array) -> Iterator[_BinSubset]:
    bins = np.arange(len(binning))
    variances = bin_sums[_VARIANCE]
    scores = bin_sums[_SCORES]
    observed_bins = np.flatnonzero((variances > 0) & (bins != binning.other_bin))
    observed_count = len(observed_bins)
    for observed_bin in observed_bins:
        yield _BinSubset(bins == observed_bin, observed_count)
    if observed_count <= 3:  # every split has a single category on one side
        return
    for arm_index in leading_arms:
        advantages = scores[arm_index] - scores[leading_arms[leading_arms != arm_index]].mean(axis=0)
        order = observed_bins[np.argsort(advantages[observed_bins] / variances[observed_bins])]
        for size in range(2, observed_count - 1):
            # The smaller side is selected, so that unknown categories join the larger one.
            smaller_side = min(order[:size], order[size:], key=lambda side: variances[side].sum())
            yield _BinSubset(np.isin(bins, smaller_side), math.comb(observed_count, size))


def _list_bin_subsets(binning: Binning, bin_sums: Array, leading_arms: Array) -> Iterator[_BinSubset]:
    """Yield the candidate splits of one context. `bin_sums` has the shape (layer, bin)."""
    if bin_sums[_VARIANCE, binning.missing_bin]:
        yield _BinSubset(np.arange(len(binning)) == binning.missing_bin, family_size=1)
    if binning.is_categorical:
        yield from _list_category_subsets(binning, bin_sums, leading_arms)
    else:
        yield from _list_threshold_subsets(binning, bin_sums[_VARIANCE])


class _Candidates(NamedTuple):
    """The candidate splits of all contexts.

    Attributes:
        conditions: One side of each split.
        true_sums: Over the rows that satisfy the condition, with shape (layer, split).
        false_sums: The same over the other rows.
        penalty_z_scores: By split, about the largest of as many standard normal draws as it has competitors.
        min_child_variance: The variance that each side of a split must exceed.
    """

    conditions: list[Condition]
    true_sums: Array
    false_sums: Array
    penalty_z_scores: Array
    min_child_variance: float

    def compute_penalties(self, true_sums: Array, false_sums: Array) -> Array:
        """Return each split's expected gain from noise. The sums have the shape (layer, ..., split)."""
        child_variances = np.minimum(true_sums[_VARIANCE], false_sums[_VARIANCE])
        penalties = self.penalty_z_scores * np.sqrt(np.abs(child_variances))
        return np.where(child_variances > self.min_child_variance, penalties, np.inf)


class _Branches(NamedTuple):
    """The best subtree on one side of each candidate root split.

    Attributes:
        node_sums: Over that side, with shape (layer, root split).
        child_sums: Over its rows that satisfy a second condition, with shape (layer, root split, split).
        values: By root split, the subtree's penalized score.
        split_indices: By root split, the second split, or `_NO_SPLIT`.
    """

    node_sums: Array
    child_sums: Array
    values: Array
    split_indices: Array

    def build_leaves(self, root_index: int, root: Condition, conditions: Sequence[Condition]) -> list[Leaf]:
        """Return the leaves under `root`, which is this side of the root split `root_index`."""
        node_scores = self.node_sums[_SCORES, root_index]
        split_index = self.split_indices[root_index]
        if split_index == _NO_SPLIT:
            return [Leaf((root,), int(node_scores.argmax()))]
        condition = conditions[split_index]
        true_scores = self.child_sums[_SCORES, root_index, split_index]
        return [
            Leaf(_conjoin(root, condition), int(true_scores.argmax())),
            Leaf(_conjoin(root, condition.negate()), int((node_scores - true_scores).argmax())),
        ]


def _conjoin(first: Condition, second: Condition) -> tuple[Condition, ...]:
    if first.context_index == second.context_index:
        return (Condition(first.context_index, first.bin_mask & second.bin_mask),)
    return first, second


def _optimize_branches(candidates: _Candidates, node_sums: Array, child_sums: Array) -> _Branches:
    sibling_sums = node_sums[..., None] - child_sums
    unpenalized_values = child_sums[_SCORES].max(axis=0) + sibling_sums[_SCORES].max(axis=0)
    split_values = unpenalized_values - candidates.compute_penalties(child_sums, sibling_sums)
    best_split_values = split_values.max(axis=1)
    leaf_values = node_sums[_SCORES].max(axis=0)
    return _Branches(
        node_sums=node_sums,
        child_sums=child_sums,
        values=np.maximum(best_split_values, leaf_values),
        split_indices=np.where(best_split_values > leaf_values, split_values.argmax(axis=1), _NO_SPLIT),
    )


class PolicyTreeSearch:
    """Accumulates rows, and finds the best tree for the rows so far at a cost that is independent of them."""

    def __init__(self, binnings: Sequence[Binning], arm_count: int) -> None:
        self._binnings = binnings
        offsets = np.cumsum([0, *map(len, binnings)])
        # The bins of all contexts are concatenated, and each context has a slice of them.
        self._bin_slices = [slice(start, stop) for start, stop in itertools.pairwise(offsets)]
        self._pair_sums = np.zeros((1 + arm_count, offsets[-1], offsets[-1]))  # (layer, bin, bin)

    def add_rows(self, bins: Array, scores: Array, variances: Array) -> None:
        """Add rows to the sums.

        Args:
            bins: With shape (context, row).
            scores: With shape (arm, row).
            variances: By row, the variance of the difference between two arms' scores.
        """
        layers = {_VARIANCE: variances}  # the layer of arm 0 stays zero
        layers |= {1 + arm_index: scores[arm_index] - scores[0] for arm_index in range(1, len(scores))}
        for first_index, first_slice in enumerate(self._bin_slices):
            first_keys = bins[first_index].astype(np.intp) * _BIN_STRIDE
            first_bin_count = len(self._binnings[first_index])
            for second_index, second_slice in enumerate(self._bin_slices[first_index:], first_index):
                pair_keys = first_keys + bins[second_index]
                second_bin_count = len(self._binnings[second_index])
                block = self._pair_sums[:, first_slice, second_slice]
                for layer, values in layers.items():
                    sums = np.bincount(pair_keys, values, first_bin_count * _BIN_STRIDE)
                    block[layer] += sums.reshape(first_bin_count, _BIN_STRIDE)[:, :second_bin_count]
                self._pair_sums[:, second_slice, first_slice] = block.swapaxes(1, 2)

    def _compute_totals(self) -> Array:
        """Return the sums over all rows, by layer. Any one context's bins partition the rows."""
        return np.asarray(self._pair_sums[:, self._bin_slices[0], self._bin_slices[0]].sum(axis=(1, 2)))

    def find_best_arm(self) -> int:
        """Return the index of the arm with the highest total score."""
        return int(self._compute_totals()[_SCORES].argmax())

    def _list_candidates(self) -> _Candidates:
        totals = self._compute_totals()
        leading_arms = np.argsort(-totals[_SCORES])[:_LEADING_ARM_COUNT]
        all_bin_sums = self._pair_sums.diagonal(axis1=1, axis2=2)
        conditions = []
        condition_sums = []
        log_family_sizes = []
        for context_index, binning in enumerate(self._binnings):
            bin_sums = all_bin_sums[:, self._bin_slices[context_index]]
            for subset in _list_bin_subsets(binning, bin_sums, leading_arms):
                conditions.append(Condition(context_index, subset.bin_mask))
                condition_sums.append(bin_sums @ subset.bin_mask)
                log_family_sizes.append(math.log(subset.family_size))
        true_sums = np.reshape(condition_sums, (len(conditions), len(totals))).T
        log_competitor_counts = np.array(log_family_sizes) + math.log(4 * len(self._binnings))
        return _Candidates(
            conditions=conditions,
            true_sums=true_sums,
            false_sums=totals[:, None] - true_sums,
            penalty_z_scores=np.sqrt(2 * log_competitor_counts),
            min_child_variance=_MIN_CHILD_PROPORTION * totals[_VARIANCE],
        )

    def _sum_condition_pairs(self, conditions: Sequence[Condition]) -> Array:
        """Return the sums over the rows that satisfy two conditions, with shape (layer, split, split)."""
        blocks = [
            (self._bin_slices[context_index], np.array([condition.bin_mask for condition in group], float))
            for context_index, group in itertools.groupby(conditions, attrgetter("context_index"))
        ]
        by_split_and_bin = np.concatenate(
            [masks @ self._pair_sums[:, bin_slice] for bin_slice, masks in blocks], axis=1
        )
        return np.concatenate(
            [by_split_and_bin[..., bin_slice] @ masks.T for bin_slice, masks in blocks], axis=2
        )

    def find_best_tree(self) -> PolicyTree:
        """Return the tree with the highest penalized score. It may be a single leaf."""
        single_arm_tree = [Leaf((), self.find_best_arm())]
        candidates = self._list_candidates()
        conditions = candidates.conditions
        if not conditions:
            return single_arm_tree
        joint_sums = self._sum_condition_pairs(conditions)
        true_branches = _optimize_branches(candidates, candidates.true_sums, joint_sums)
        false_branches = _optimize_branches(
            candidates, candidates.false_sums, candidates.true_sums[:, None] - joint_sums
        )
        root_penalties = candidates.compute_penalties(candidates.true_sums, candidates.false_sums)
        values = true_branches.values + false_branches.values - _ROOT_PENALTY_FACTOR * root_penalties
        root_index = int(values.argmax())
        if not values[root_index] > self._compute_totals()[_SCORES].max():
            return single_arm_tree
        root = conditions[root_index]
        return [
            *true_branches.build_leaves(root_index, root, conditions),
            *false_branches.build_leaves(root_index, root.negate(), conditions),
        ]

    def compute_max_split_gain(self, critical_value: float) -> float:
        """Return the highest upper confidence limit of the score that one split adds to the best arm."""
        candidates = self._list_candidates()
        side_sums = np.hstack([candidates.true_sums, candidates.false_sums])
        max_side_variance = (1 - _MIN_CHILD_PROPORTION) * self._compute_totals()[_VARIANCE]
        side_sums = side_sums[:, side_sums[_VARIANCE] < max_side_variance]
        scores = side_sums[_SCORES]
        best_arm_index = self.find_best_arm()
        gains = np.delete(scores, best_arm_index, axis=0) - scores[best_arm_index]
        return float((gains + critical_value * np.sqrt(np.abs(side_sums[_VARIANCE]))).max(initial=0))
