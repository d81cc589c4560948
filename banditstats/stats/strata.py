"""Time strata, within which arms are compared, and the periods that strata are grouped into."""

import numpy as np

from banditstats.arrays import Array, ArrayOrFloat

MAX_STRATA = 10_000
MAX_PERIODS = 20
_TRIALS_PER_STRATUM = 250
_TRIALS_PER_STRATUM_AND_ARM = 12  # with many arms, a stratum must be longer to contain a given pair
# One stratum of 400 Thompson trials under drift gave 64% false winners, so a short log gets several too.
_MIN_STRATA = 8
_MIN_TRIALS_PER_STRATUM_AND_ARM = 6
_MIN_PANEL_TRIALS_PER_TIME = 4  # on average; with fewer, times are those of single trials, not of periods
_PANEL_TRIALS_PER_STRATUM = 20
_MAX_PANEL_STRATA = 400


def choose_stratum_count(trial_count: ArrayOrFloat, arm_count: int) -> Array:
    """Return the number of time strata for each experiment with `trial_count` trials."""
    default = trial_count // max(_TRIALS_PER_STRATUM, _TRIALS_PER_STRATUM_AND_ARM * arm_count)
    minimum = np.minimum(_MIN_STRATA, trial_count // (_MIN_TRIALS_PER_STRATUM_AND_ARM * arm_count))
    return np.asarray(np.clip(np.maximum(default, minimum), 1, MAX_STRATA), int)


def split_groups_by_traffic(trial_counts: Array, group_index: Array, max_parts: Array) -> Array:
    """Split each group's time bins into consecutive parts with about equal traffic.

    Args:
        trial_counts: By bin, in time order within each group.
        group_index: By bin. It never decreases.
        max_parts: By group.

    Returns:
        By bin, the index of its part. Parts are numbered from 0 across all groups.
    """
    group_totals = np.bincount(group_index, trial_counts, len(max_parts))
    group_offsets = np.cumsum(group_totals) - group_totals
    earlier_trials = np.cumsum(trial_counts) - trial_counts - group_offsets[group_index]
    total = np.maximum(group_totals, 1)[group_index]
    quantile_index = np.minimum(earlier_trials, total - 1) * max_parts[group_index] // total
    starts_part = (np.diff(quantile_index) != 0) | (np.diff(group_index) != 0)
    part_index = np.zeros(len(trial_counts), int)
    np.cumsum(starts_part, out=part_index[1:])
    return part_index


def split_panel_times(trial_counts: Array, group_index: Array, default_counts: Array) -> Array:
    """Return `split_groups_by_traffic` for units that are compared with themselves across time.

    A trend within a stratum would pass for the effect of a unit's later arm. So each period of a panel is a
    stratum of its own, and finer times get at least `default_counts` strata, and short ones.
    """
    totals = np.bincount(group_index, trial_counts, len(default_counts))
    bin_counts = np.bincount(group_index, minlength=len(default_counts))
    has_periods = totals >= _MIN_PANEL_TRIALS_PER_TIME * bin_counts
    short_counts = np.minimum(totals // _PANEL_TRIALS_PER_STRATUM, _MAX_PANEL_STRATA)
    stratum_counts = np.where(has_periods, np.minimum(bin_counts, _MAX_PANEL_STRATA), short_counts)
    bin_weights = np.where(has_periods[group_index], 1, trial_counts)
    return split_groups_by_traffic(bin_weights, group_index, np.maximum(stratum_counts, default_counts))


def split_by_traffic(trial_counts: Array, max_parts: int | Array) -> Array:
    """Return the part of each time bin of one experiment, as `split_groups_by_traffic` does."""
    return split_groups_by_traffic(trial_counts, np.zeros(len(trial_counts), int), np.atleast_1d(max_parts))
