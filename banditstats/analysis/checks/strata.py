"""Whether the blocks of `strata` hold several arms, and whether the split differs between them."""

import numpy as np

from banditstats.analysis.checks import findings
from banditstats.analysis.design import Design
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, sum_by_group
from banditstats.data.aggregation.statistics import SufficientStatistics
from banditstats.data.relation import BLOCK_SEPARATOR
from banditstats.stats.significance import compute_independence_pvalue

_MAX_EXAMPLES = 3


def _count_block_trials(statistics: SufficientStatistics, group: int) -> tuple[Array, Array]:
    """Return the blocks that `group` has, and their trials with shape (block, arm)."""
    assert statistics.blocks is not None
    cells = statistics.find_cells(np.array([group]))
    arm_count = len(statistics.arms[group])
    blocks, block_index = np.unique(statistics.blocks.indices[cells], return_inverse=True)
    keys = block_index * arm_count + statistics.arm_index[cells]
    counts = sum_by_group(keys, statistics.trial_counts[cells], len(blocks) * arm_count)
    return blocks, counts.reshape(-1, arm_count)


def check_blocks(statistics: SufficientStatistics, group: int, columns: list[str]) -> findings.Check:
    """Return the finding on the blocks of `group` that have one arm, and so compare nothing."""
    assert statistics.blocks is not None
    blocks, counts = _count_block_trials(statistics, group)
    arm_counts = np.count_nonzero(counts, axis=1)
    block_count = int(np.count_nonzero(arm_counts))
    is_single_arm = arm_counts == 1
    if not is_single_arm.any():
        return findings.BlocksComparable(columns, block_count)
    if arm_counts.max() == 1:
        return findings.NoComparableBlock(columns)
    excluded_trials = counts.sum(axis=1) * is_single_arm
    largest = np.argsort(-excluded_trials, kind="stable")[: min(_MAX_EXAMPLES, is_single_arm.sum())]
    return findings.SingleArmBlocks(
        columns=columns,
        block_count=block_count,
        single_arm_count=int(is_single_arm.sum()),
        examples=[
            statistics.blocks.labels[block].replace(BLOCK_SEPARATOR, " / ") for block in blocks[largest]
        ],
        excluded_trials=float(excluded_trials.sum()),
        total_trials=float(counts.sum()),
    )


def check_strata(design: Design, columns: list[str]) -> list[findings.Check | None]:
    """Return each experiment's finding. `columns` are those of the option `strata`."""
    statistics = design.strata.statistics
    groups = range(len(statistics.groups))
    return [check_blocks(statistics, group, columns) if columns else None for group in groups]


def find_splits_by_block(design: Design) -> Array:
    """Return, by experiment, whether the arms' proportions differ between blocks."""
    statistics = design.strata.statistics
    groups = range(len(statistics.groups))
    if not design.has_blocks:
        return np.zeros(len(groups), bool)
    pvalues = [compute_independence_pvalue(_count_block_trials(statistics, group)[1]) for group in groups]
    return np.array(pvalues) < CHECK_ALPHA
