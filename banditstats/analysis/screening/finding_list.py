"""The findings on one column, to which the rules add in order of precedence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditstats.analysis.screening.suspects import ClearanceReason, Cleared, ColumnFinding
from banditstats.arrays import Array

_STRUCTURAL_REASONS = ("constant", "arm_label", "arm_specific", "arm_state")


class SignificanceLevels(NamedTuple):
    """The levels of one column's tests.

    Attributes:
        arm_alpha: Of the tests against the arm.
        reward_count: The rewards that are tested in turn, and share the level of each test against one.
    """

    arm_alpha: float
    reward_count: int = 1


class FindingList:
    """A finding for each experiment. The first rule that applies to an experiment decides.

    Attributes:
        findings: By experiment. "independent" where no rule has applied.
        needs_all_rows: Whether a sample leaves doubt that all rows would give the same findings.
    """

    def __init__(self, experiment_count: int) -> None:
        self.findings: list[ColumnFinding] = [Cleared("independent")] * experiment_count
        self.needs_all_rows = False
        self._is_open = np.ones(experiment_count, bool)

    @property
    def has_suspect(self) -> bool:
        """Whether the column is a suspect in any experiment."""
        return not all(isinstance(finding, Cleared) for finding in self.findings)

    @property
    def is_settled(self) -> bool:
        """Whether every finding is structural, so that more rows would not change it."""
        return all(
            isinstance(finding, Cleared) and finding.reason in _STRUCTURAL_REASONS
            for finding in self.findings
        )

    def is_open(self, mask: Array | bool) -> bool:
        """Return whether any experiment in `mask` has no finding yet."""
        return bool((self._is_open & mask).any())

    def add(self, mask: Array | bool, create_finding: Callable[[int], ColumnFinding]) -> None:
        """Give each open experiment in `mask` the finding that is created for its index."""
        for index in np.flatnonzero(self._is_open & mask).tolist():
            self.findings[index] = create_finding(index)
            self._is_open[index] = False

    def clear(self, mask: Array | bool, reason: ClearanceReason) -> None:
        """Clear the column in each open experiment in `mask`."""
        finding = Cleared(reason)
        self.add(mask, lambda _: finding)
