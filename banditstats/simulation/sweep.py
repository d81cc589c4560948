"""`sweep`: one strategy at several values of one parameter."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from banditstats.environments.base import Environment
from banditstats.results import Result, TextTable
from banditstats.simulation.messages.study import format_best_value
from banditstats.simulation.options import create_variants
from banditstats.simulation.study import Study, simulate
from banditstats.strategies import Strategy


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sweep(Result):
    """Regret as a function of one parameter.

    Attributes:
        study: The result of `simulate`, with one strategy for each value.
        strategy: The source of the other parameters.
        parameter: The name of the varied parameter.
        values: Its distinct values.

    Examples:
        >>> import banditstats as bs
        >>> arms = bs.Bernoulli([0.2, 0.8])
        >>> bs.sweep(arms, bs.UCB1(), parameter="c", values=[0.5, 2], horizon=500, rng=1).best
        0.5
    """

    study: Study
    strategy: Strategy
    parameter: str
    values: list[float]

    exported_attributes = ("settings", "parameter", "best", "summary")

    def get_input_paths(self) -> tuple[Path, ...]:
        """Return the files that were read, including the environment's."""
        return (*super().get_input_paths(), *self.study.get_input_paths())

    @property
    def settings(self) -> dict[str, Any]:
        """The options that reproduce this sweep."""
        shared = {name: value for name, value in self.study.settings.items() if name != "strategies"}
        return shared | {"strategy": repr(self.strategy), "parameter": self.parameter, "values": self.values}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The study's summary, with the parameter's `value` first."""
        return pd.concat([pd.DataFrame({"value": self.values}), self.study.summary], axis=1)

    @property
    def best(self) -> float:
        """The value with the lowest mean regret."""
        return self.values[int(self.summary.regret.argmin())]

    @property
    def is_best_at_boundary(self) -> bool:
        """Whether `best` is the smallest or the largest of `values`."""
        return self.best in (min(self.values), max(self.values))

    @property
    def headline(self) -> str:
        """The best value, and how it compares with the others."""
        best_value = format_best_value(self.parameter, self.best, is_at_boundary=self.is_best_at_boundary)
        return f"{best_value} {self.study.headline}"

    def build_tables(self) -> list[TextTable]:
        """Return the study's summary, ready to print."""
        return self.study.build_tables()

    def remarks(self) -> list[str]:
        """Return the paragraphs that follow the table."""
        return self.study.remarks()


def sweep(
    environment: Environment, strategy: Strategy, *, parameter: str, values: Iterable[float], **options: Any
) -> Sweep:
    """Simulate a strategy at several values of one parameter, on one compiled kernel.

    Args:
        environment: The arms.
        strategy: The source of the other parameters.
        parameter: The name of the parameter to vary, such as "epsilon".
        values: The values to simulate.
        **options: Those of `simulate`, which requires `horizon`.

    Returns:
        The regret at each value, and the best value.

    Raises:
        InputError: The strategy has no such `parameter`, or a value or an option is out of range.

    Examples:
        >>> import banditstats as bs
        >>> arms = bs.Bernoulli([0.2, 0.8])
        >>> strategy = bs.EpsilonGreedy()
        >>> result = bs.sweep(arms, strategy, parameter="epsilon", values=[0, 0.05, 0.5], horizon=500, rng=1)
        >>> result.summary[["value", "regret"]].round(2)
           value  regret
        0   0.00   54.38
        1   0.05   14.38
        2   0.50   75.63
    """
    variants = create_variants(strategy, parameter, values)
    study = simulate(environment, list(variants.values()), **options)
    return Sweep(study=study, strategy=strategy, parameter=parameter, values=list(variants))
