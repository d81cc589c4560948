"""`explain`: a strategy's next decision in one state, and how it depends on a parameter or on the pulls."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from banditstats.arrays import Array
from banditstats.environments.synthetic import Gaussian, PerArmValues
from banditstats.errors import InputError, validate_float
from banditstats.results import Result, TextTable
from banditstats.simulation.messages.explanation import format_decision, format_state_table
from banditstats.simulation.options import create_variants, validate_strategy
from banditstats.strategies import Strategy
from banditstats.strategies.records import Memory


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """A strategy's scores and selection probabilities in one state.

    Attributes:
        strategy: The explained strategy.
        state: One row per arm, with its `mean`, `pulls`, `score`, `bonus` and `probability`.
        vary: The name of the varied parameter, "pulls", or None.
        curves: The columns of `state` for each `value` of `vary`.
        settings: The options that reproduce this explanation.

    Examples:
        >>> import banditstats as bs
        >>> bs.explain(bs.UCB1(), [0.3, 0.4], [10, 200]).headline
        'UCB1 plays A for certain. The largest mean is that of B.'
    """

    strategy: Strategy
    state: pd.DataFrame
    vary: str | None
    curves: pd.DataFrame
    settings: dict[str, Any]

    exported_attributes = ("state", "vary", "curves", "settings")

    @property
    def total_pulls(self) -> float:
        """The sum of the arms' pulls."""
        return float(self.state.pulls.sum())

    @property
    def largest_gap(self) -> float:
        """The difference between the highest and the lowest mean."""
        return float(np.ptp(self.state["mean"]))

    @property
    def headline(self) -> str:
        """The likeliest arm, and the arm with the highest mean."""
        state = self.state.set_index("arm")
        return format_decision(
            strategy_label=self.strategy.label,
            likeliest_arm=state.probability.idxmax(),
            probability=state.probability.max(),
            greedy_arm=state["mean"].idxmax(),
        )

    def build_tables(self) -> list[TextTable]:
        """Return `state`, ready to print."""
        return [format_state_table(self.state)]


def _vary_pulls(
    evaluate_pulls: Callable[[Array], pd.DataFrame], pulls: Array, values: Iterable[float]
) -> list[pd.DataFrame]:
    """Return each arm's row with its own pulls set to each of `values`. The other arms share the rest."""
    total_pulls = pulls.sum()
    arm_count = len(pulls)
    rows = []
    for raw_value in values:
        value = validate_float("A value of pulls", raw_value, above=0, below=total_pulls)
        for arm_index in range(arm_count):
            varied_pulls = np.full(arm_count, (total_pulls - value) / (arm_count - 1))
            varied_pulls[arm_index] = value
            rows.append(evaluate_pulls(varied_pulls).iloc[[arm_index]].assign(value=value))
    return rows


def explain(
    strategy: Strategy,
    means: PerArmValues,
    pulls: Iterable[float] | None = None,
    *,
    vary: str | None = None,
    values: Iterable[float] = (),
    variances: ArrayLike | None = None,
    memory: ArrayLike | None = None,
    run_memory: Memory = None,
    horizon: int | None = None,
) -> Explanation:
    """Show a strategy's scores and selection probabilities in one state.

    Args:
        strategy: The strategy to explain.
        means: Each arm's observed mean reward: a list, or a dict of arm to mean.
        pulls: Each arm's number of rewards. By default 1.
        vary: A parameter of the strategy, or "pulls". The latter varies each arm's own pulls at a constant
            total, which traces the exploration bonus.
        values: The values of `vary`.
        variances: Of each arm's rewards. By default those of 0/1 rewards.
        memory: Each arm's memory, for a strategy that has any.
        run_memory: The run's memory, likewise.
        horizon: The total number of plays, for a strategy that reads it.

    Returns:
        The scores and probabilities in this state, and at each of `values`.

    Raises:
        InputError: The state is invalid or lacks what the strategy reads, or `vary` has no `values`.

    Examples:
        >>> import banditstats as bs
        >>> bs.explain(bs.UCB1(), [0.3, 0.4], [10, 200]).state.round(2)
          arm  mean  pulls  score  bonus  probability
        0   A   0.3   10.0   1.33   1.03          1.0
        1   B   0.4  200.0   0.63   0.23          0.0
    """
    validate_strategy(strategy)
    arms = Gaussian(means)  # validates and labels the means
    pull_counts = np.ones(len(arms.labels)) if pulls is None else pulls
    optional_state = {"variances": variances, "memory": memory, "run_memory": run_memory, "horizon": horizon}
    options: dict[str, Any] = {name: value for name, value in optional_state.items() if value is not None}

    def evaluate_state(variant: Strategy, counts: Any) -> pd.DataFrame:
        scores = variant.scores(arms.means, counts, rng=0, **options)
        return pd.DataFrame(
            {
                "arm": arms.labels,
                "mean": arms.means,
                "pulls": np.asarray(counts, float),
                "score": scores,
                "bonus": scores - arms.means,
                "probability": variant.probabilities(arms.means, counts, rng=0, **options),
            }
        )

    state = evaluate_state(strategy, pull_counts)
    if vary is None:
        parts = [state.iloc[:0].assign(value=[])]
    elif vary == "pulls":
        parts = _vary_pulls(lambda counts: evaluate_state(strategy, counts), state.pulls.to_numpy(), values)
    else:
        variants = create_variants(strategy, vary, values)
        parts = [evaluate_state(variants[value], pull_counts).assign(value=value) for value in variants]
    if not parts:
        raise InputError(f"vary={vary!r} needs values.")

    settings = {
        "strategy": strategy,
        "means": means,
        "pulls": pulls,
        "vary": vary,
        "values": values if vary else None,
        **optional_state,
    }
    curves = pd.concat(parts, ignore_index=True)
    return Explanation(strategy=strategy, state=state, vary=vary, curves=curves, settings=settings)
