"""Whether the blocks of a reading are pairs by design, and whether a log's times are."""

from collections.abc import Iterable

import numpy as np

from banditstats.analysis.design import Design
from banditstats.analysis.screening.outcomes import Outcome, compute_width_ratios

# Of the trials, in blocks with equal counts of each arm. An outcome with many values reaches under half.
_MIN_BALANCED_PROPORTION = 0.8
# Always taking the narrower of two valid intervals would raise the error rate, so the gain must be clear.
_MAX_WIDTH_RATIO = 0.8


def _has_balanced_blocks(outcome: Outcome) -> bool:
    """Return whether most trials are in strata with the arms in equal or in the overall proportions."""
    strata = outcome.source.batch.analysis.source.design.strata
    trials = strata.stratum_trials[strata.stratum_group == outcome.batch_index]
    sizes = trials.sum(axis=1)
    proportional_trials = np.outer(sizes, trials.sum(axis=0) / max(sizes.sum(), 1))
    is_balanced = (trials == trials[:, :1]).all(axis=1) | np.isclose(trials, proportional_trials).all(axis=1)
    return bool(sizes[is_balanced].sum() >= _MIN_BALANCED_PROPORTION * sizes.sum())


def should_adopt_pairing(baseline: Outcome, paired: Outcome) -> bool:
    """Return whether `paired` is clearly more precise, with blocks too balanced to be an outcome."""
    return _has_balanced_blocks(paired) and compute_width_ratios(baseline, paired)[0] < _MAX_WIDTH_RATIO


def find_paired_times(designs: Iterable[Design]) -> set[str]:
    """Return the experiments that have about one trial for each time and arm, as a daily report has."""
    experiments = set()
    for design in designs:
        rows = design.rows
        if design.units is not None or design.has_blocks:
            continue
        group_count, arm_count = rows.shape
        time_counts = np.zeros(group_count, int)
        np.maximum.at(time_counts, rows.group_index, rows.bin_index + 1)
        is_filled = rows.sum_by_group(rows.trial_counts) >= _MIN_BALANCED_PROPORTION * time_counts * arm_count
        is_paired = is_filled & (time_counts > 1) & (rows.sum_by_group(rows.trial_counts > 1) == 0)
        experiments |= {rows.groups[index].experiment for index in np.flatnonzero(is_paired).tolist()}
    return experiments
