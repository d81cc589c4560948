"""The records that an agent returns for its decisions."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, slots=True)
class Decision:
    """One decision of an `Agent`, as `Agent.select` returns it.

    Attributes:
        arm: The name of the selected arm, as text.
        propensity: Its selection probability among the available arms.
        id: An opaque integer below 2⁵³ that identifies the decision in `Agent.update`.
        probabilities: The selection probability of every arm, by name.
        value: The arm as it was passed to the agent, such as the number 1 for the arm "1".
        context: The context of the decision, by column name.
        step: The number of earlier plays, including those passed to `Agent.observe`.

    Examples:
        >>> import banditstats as bs
        >>> decision = bs.Agent(bs.UCB1(), ["A", "B"], rng=1, compiled=False).select(available=["B"])
        >>> decision.arm, decision.propensity, decision.step
        ('B', 1.0, 0)
    """

    arm: str
    propensity: float
    id: int
    probabilities: dict[str, float] = dataclasses.field(repr=False, compare=False)
    value: Any = dataclasses.field(default=None, repr=False, compare=False)
    context: dict[str, Any] | None = dataclasses.field(default=None, repr=False, compare=False)
    step: int = dataclasses.field(kw_only=True)

    def row(self, reward: float) -> dict[str, Any]:
        """Return the decision and its `reward` as a log row for `analyze`, `evaluate` and `replay`."""
        columns = {"time": self.step, "arm": self.arm, "reward": reward, "propensity": self.propensity}
        propensities = {f"propensity_{arm}": probability for arm, probability in self.probabilities.items()}
        return columns | propensities | (self.context or {})


@dataclasses.dataclass(frozen=True, slots=True)
class PendingDecision:
    """A decision that has no reward yet, as `Agent.list_pending` returns it.

    Attributes:
        id: The id to pass to `Agent.update`.
        step: The number of plays before the decision.
        arm: The arm's name, or None if the arm has been removed.
        propensity: The probability with which the arm was chosen.
    """

    id: int
    step: int
    arm: str | None
    propensity: float
