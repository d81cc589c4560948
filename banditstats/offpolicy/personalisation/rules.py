"""The conditions of a policy tree's leaves as text, in the names and units of the user's columns."""

import datetime
from collections.abc import Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.stats.binning import Binning
from banditstats.stats.policy_tree import Leaf

_EPOCH = datetime.datetime(1970, 1, 1)
_MIN_GROUPED_MAGNITUDE = 10_000  # smaller numbers, such as years, have no thousands separator


def _format_value(binning: Binning, value: float) -> str:
    if binning.kind == "time":
        return str(_EPOCH + datetime.timedelta(seconds=value)).removesuffix(" 00:00:00")
    return f"{value:,.15g}" if abs(value) >= _MIN_GROUPED_MAGNITUDE else f"{value:z.15g}"


def _format_bin_range(binning: Binning, first_bin: int, last_bin: int) -> str:
    name = binning.name
    if first_bin == last_bin and binning.distinct_values:
        return f"{name} is {_format_value(binning, binning.distinct_values[first_bin])}"
    thresholds = [_format_value(binning, threshold) for threshold in binning.thresholds]
    if first_bin == 0:
        return f"{name} < {thresholds[last_bin]}"
    if last_bin == len(thresholds):
        return f"{name} ≥ {thresholds[first_bin - 1]}"
    return f"{thresholds[first_bin - 1]} ≤ {name} < {thresholds[last_bin]}"


def _format_ordered_condition(binning: Binning, bin_mask: Array) -> str:
    value_bins = np.flatnonzero(bin_mask[: binning.missing_bin])
    if len(value_bins) == 0:
        return f"{binning.name} is empty"
    if len(value_bins) == binning.missing_bin:
        return f"{binning.name} is not empty"
    text = _format_bin_range(binning, value_bins[0], value_bins[-1])
    return f"{text} or empty" if bin_mask[binning.missing_bin] and binning.has_missing else text


def _format_categorical_condition(binning: Binning, bin_mask: Array) -> str:
    """The side that includes unknown categories is described by the categories that it excludes."""
    is_negated = bin_mask[binning.other_bin]
    is_listed = bin_mask != is_negated
    names = [category for index, category in enumerate(binning.categories) if is_listed[index]]
    if is_listed[binning.missing_bin]:
        names.append("empty")
    alternatives = names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"
    return f"{binning.name} {'is not' if is_negated else 'is'} {alternatives}"


def format_rule(leaf: Leaf, binnings: Sequence[Binning]) -> str:
    """Return the conjunction of the leaf's conditions, or "everyone" if it has none."""
    clauses = []
    for condition in leaf.conditions:
        binning = binnings[condition.context_index]
        if binning.is_categorical:
            clauses.append(_format_categorical_condition(binning, condition.bin_mask))
        else:
            clauses.append(_format_ordered_condition(binning, condition.bin_mask))
    separator = ", and " if any(" or " in clause for clause in clauses) else " and "
    return separator.join(clauses) or "everyone"
