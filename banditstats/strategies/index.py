"""The base class of index strategies, which play each arm once and then the arm with the largest index."""

from typing import override

from banditstats.strategies.base import Strategy
from banditstats.strategies.records import Arm, Round


class IndexStrategy(Strategy):
    """A strategy that forces a play of each arm without rewards, and scores the others by `compute_index`."""

    def compute_index(self, arm: Arm, round: Round) -> float:
        """Return the score of an arm with at least one reward."""
        return arm.mean

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return self.compute_index(arm, round) if arm.pulls > 0 else arm.untried()
