"""The assignment problem, with a test that its solution is the only plausible one."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from banditstats.arrays import Array

_FORBIDDEN_SCORE = -1e18  # finite, so that the problem stays feasible


def _solve(scores: Array) -> tuple[Array, float]:
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return columns, float(scores[rows, columns].sum())


def find_decisive_matching(scores: Array, min_margin: float) -> list[int] | None:
    """Return a distinct column for each row of `scores` that maximizes their sum.

    Args:
        scores: With shape (row, column), and at least as many columns as rows.
        min_margin: The lead that the best matching must have over every other. Equal columns are
            interchangeable, so exchanging them gives no other matching.

    Returns:
        None if another matching is within `min_margin`.
    """
    columns, best_score = _solve(scores)
    for row, column in enumerate(columns):
        is_equivalent = np.isclose(scores, scores[:, [column]], rtol=1e-12, atol=0).all(axis=0)
        restricted_scores = scores.copy()
        restricted_scores[row, is_equivalent] = _FORBIDDEN_SCORE
        if best_score - _solve(restricted_scores)[1] < min_margin:
            return None
    return [int(column) for column in columns]
