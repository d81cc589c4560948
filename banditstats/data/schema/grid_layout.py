"""Detect a table that has one row for each combination of some columns, as the result of a GROUP BY has."""

from collections.abc import Sequence

import numpy as np

from banditstats.arrays import Array, combine_codes

# Independent rows have no collision with probability exp(-expected), which must be negligible.
_MIN_EXPECTED_COLLISIONS = 12
# A short table expects fewer, and must instead have nearly every combination.
_MAX_COMBINATIONS_PER_ROW = 1.25


def _count_collisions(codes: Array) -> int:
    """Return the number of pairs of rows with equal codes."""
    frequencies = np.bincount(codes)
    return int((frequencies * (frequencies - 1)).sum() // 2)


def find_grid_keys(arm_codes: Array, columns: Sequence[Array]) -> list[Array] | None:
    """Return those of `columns` that, with the arm, identify each row, where chance would repeat some.

    An id also identifies each row, but chance would not repeat it. The test holds for a sample of a grid.

    Args:
        arm_codes: With shape (row,).
        columns: The codes of each other column, with the same shape.

    Returns:
        None if no columns do, as in a log of single trials.
    """
    row_count = len(arm_codes)
    pair_count = max(row_count * (row_count - 1) // 2, 1)
    probabilities = {index: _count_collisions(codes) / pair_count for index, codes in enumerate(columns)}
    # An id has no collisions, and a constant has all.
    probabilities = {
        index: probability for index, probability in probabilities.items() if 0 < probability < 1
    }
    keys = []
    key_codes = arm_codes
    expected_collisions = float(_count_collisions(arm_codes))
    combination_count = int(arm_codes.max()) + 1
    while _count_collisions(key_codes):
        combined = {
            index: combine_codes(key_codes, columns[index])
            for index, probability in probabilities.items()
            if expected_collisions * probability >= _MIN_EXPECTED_COLLISIONS
            or combination_count * (columns[index].max() + 1) <= _MAX_COMBINATIONS_PER_ROW * row_count
        }
        if not combined:
            return None
        # A dimension of a grid leaves fewer collisions than chance, and a redundant column more.
        ratios = {index: _count_collisions(codes) / probabilities[index] for index, codes in combined.items()}
        best_index = min(ratios, key=ratios.__getitem__)
        expected_collisions *= probabilities.pop(best_index)
        combination_count *= int(columns[best_index].max()) + 1
        keys.append(columns[best_index])
        key_codes = combined[best_index]
    return keys
