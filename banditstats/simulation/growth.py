"""`regret_growth`: double each strategy's horizon until the growth of its regret is classified."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditstats.environments.base import Environment
from banditstats.environments.contextual import Contextual
from banditstats.errors import MAX_HORIZON, InputError, Seed, resolve_seed, validate_int
from banditstats.results import Result, TextTable
from banditstats.simulation import theory
from banditstats.simulation.crossings import Crossing, find_crossings, find_main_crossing
from banditstats.simulation.estimation import StrategyEstimator
from banditstats.simulation.messages import growth as messages
from banditstats.simulation.options import Strategies, label_strategies
from banditstats.simulation.outlook import Remedy, find_remedy
from banditstats.simulation.study import Study, simulate
from banditstats.stats.growth import GROWTH_CLASSES, MIN_REPETITIONS, MIN_STEPS, NO_LATE_REGRET, UNDETERMINED

INITIAL_HORIZON = 4_000


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class GrowthStudy(Result):
    """The growth of each strategy's regret, at the first horizon that gave a verdict.

    Attributes:
        studies: Each strategy's longest simulation, by label.
        summary: One row per strategy, with the columns of `Study.growth`.
        max_horizon: The limit on the horizons.

    Examples:
        >>> import banditstats as bs
        >>> result = bs.regret_growth(bs.Bernoulli([0.2, 0.8]), bs.UCB1(), rng=1)
        >>> result.headline
        'UCB1 has logarithmic regret.'
    """

    studies: dict[str, Study]
    summary: pd.DataFrame
    max_horizon: int

    exported_attributes = ("settings", "summary", "crossings", "curves", "bounds", "lai_robbins")

    @property
    def _first_study(self) -> Study:
        return next(iter(self.studies.values()))

    @property
    def environment(self) -> Environment:
        """The arms."""
        return self._first_study.environment

    @property
    def confidence_level(self) -> float:
        """The level of all confidence intervals."""
        return self._first_study.confidence_level

    @property
    def repetitions(self) -> int:
        """The number of runs of each strategy."""
        return self._first_study.repetitions

    @property
    def settings(self) -> dict[str, Any]:
        """The options that reproduce this study."""
        strategies = {label: study.settings["strategies"][label] for label, study in self.studies.items()}
        shared = {name: value for name, value in self._first_study.settings.items() if name != "horizon"}
        return shared | {"strategies": strategies, "max_horizon": self.max_horizon}

    def get_input_paths(self) -> tuple[Path, ...]:
        """Return the files that were read, including the environment's."""
        return (*super().get_input_paths(), *self._first_study.get_input_paths())

    @property
    def lai_robbins(self) -> float:
        """The C of the asymptotic lower bound C·ln t."""
        return theory.compute_lower_bound_constant(self.environment)

    @property
    def bounds(self) -> pd.DataFrame:
        """The Lai-Robbins line and, if UCB1 is among the strategies, its bound."""
        strategies = [study.strategy_runs[label].strategy for label, study in self.studies.items()]
        return theory.build_bounds_table(self.environment, strategies, np.unique(self.curves.step))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Mean regret over time, with a simultaneous confidence band for each strategy."""
        return pd.concat([study.curves for study in self.studies.values()], ignore_index=True)

    @cached_property
    def _all_crossings(self) -> list[Crossing]:
        return find_crossings(self.curves)

    @cached_property
    def crossings(self) -> pd.DataFrame:
        """The step from which `strategy` has less mean regret than the one that it `overtakes`.

        A pair is listed only if the confidence bands put each of the two ahead at some step.
        """
        return pd.DataFrame(self._all_crossings, columns=list(Crossing._fields))

    @cached_property
    def main_crossing(self) -> Crossing | None:
        """The crossing that messages and figures highlight."""
        return find_main_crossing(self.curves, self.summary, self.studies)

    @cached_property
    def remedy(self) -> Remedy:
        """What would resolve the undetermined verdicts."""
        undetermined_labels = self.summary.strategy[self.summary.growth == UNDETERMINED]
        return find_remedy({label: self.studies[label].estimators[label] for label in undetermined_labels})

    @property
    def headline(self) -> str:
        """One sentence on each strategy's growth."""
        return messages.format_verdicts(self.summary)

    @property
    def takeaway(self) -> str:
        """The verdicts grouped by class, and the main crossing."""
        return messages.format_takeaway(self.summary, self.main_crossing)

    @property
    def outlook(self) -> dict[str, str]:
        """Paragraphs on the undetermined verdicts, by title."""
        return messages.format_outlook(self.summary, self.remedy, max_horizon=self.max_horizon)

    def build_tables(self) -> list[TextTable]:
        """Return the summary, ready to print."""
        return [messages.format_growth_table(self.summary, self.confidence_level)]

    def remarks(self) -> list[str]:
        """Return the paragraphs that follow the table."""
        paragraphs = [messages.format_crossings(self._all_crossings), " ".join(self.outlook.values())]
        return list(filter(None, paragraphs))


def _needs_longer_run(estimator: StrategyEstimator) -> bool:
    """Return whether the verdict is undetermined for a reason that a longer horizon can remove."""
    if theory.is_tuned_to_horizon(estimator.runs.strategy) or estimator.growth.reason == NO_LATE_REGRET:
        return False
    return estimator.growth.verdict == UNDETERMINED


def _may_be_overtaken(label: str, studies: Mapping[str, Study], verdicts: Mapping[str, str]) -> bool:
    """Return whether a strategy with slower growth is not significantly ahead at the horizon of `label`."""
    if verdicts[label] == UNDETERMINED:
        return False
    slower_classes = GROWTH_CLASSES[: GROWTH_CLASSES.index(verdicts[label])]
    last_point = studies[label].curves.iloc[-1]
    rival_curves = (studies[rival].curves for rival in verdicts if verdicts[rival] in slower_classes)
    return any(np.interp(last_point.step, curve.step, curve.high) >= last_point.low for curve in rival_curves)


def _validate_stationary(environment: Environment) -> None:
    # `simulate` reports an argument that is no environment.
    is_context_free = isinstance(environment, Environment) and not isinstance(environment, Contextual)
    if is_context_free and environment.get_fixed_means() is None:
        raise InputError(
            f"regret_growth requires an environment with fixed means, got {environment!r}. Use simulate."
        )


def regret_growth(
    environment: Environment,
    strategies: Strategies,
    *,
    repetitions: int = 200,
    max_horizon: int = 2**24,
    rng: Seed = None,
    **options: Any,
) -> GrowthStudy:
    """Classify each strategy's regret as bounded, logarithmic, power-law or linear.

    Each horizon is doubled until there is a verdict, or up to `max_horizon`. A strategy that one with slower
    growth has yet to overtake is simulated further, to find the step of that crossing.

    Args:
        environment: The arms, which must have fixed means.
        strategies: One strategy, a list, or a dict of label to strategy.
        repetitions: Independent runs of each strategy, at least 30.
        max_horizon: The most steps in a repetition, at least 1,000.
        rng: A seed or a NumPy generator.
        **options: Those of `simulate`.

    Returns:
        The verdicts, the regret curves and their crossings.

    Raises:
        InputError: An option is out of range, or the environment's means are not fixed.

    Examples:
        >>> import banditstats as bs
        >>> strategies = {"ε-greedy": bs.EpsilonGreedy(0.1), "UCB1": bs.UCB1()}
        >>> result = bs.regret_growth(bs.Bernoulli([0.2, 0.8]), strategies, rng=1)
        >>> result.summary[["strategy", "growth", "horizon"]]
           strategy       growth  horizon
        0  ε-greedy       linear     4000
        1      UCB1  logarithmic     4000
    """
    max_horizon = validate_int("max_horizon", max_horizon, at_least=MIN_STEPS, at_most=MAX_HORIZON)
    validate_int("repetitions", repetitions, at_least=MIN_REPETITIONS)
    _validate_stationary(environment)
    strategies_by_label = label_strategies(strategies)
    seed = resolve_seed(rng)

    def simulate_strategy(label: str, horizon: int) -> Study:
        return simulate(
            environment,
            {label: strategies_by_label[label]},
            horizon=min(horizon, max_horizon),
            repetitions=repetitions,
            rng=seed,
            **options,
        )

    studies = {}
    for label in strategies_by_label:
        study = simulate_strategy(label, INITIAL_HORIZON)
        while study.horizon < max_horizon and _needs_longer_run(study.estimators[label]):
            study = simulate_strategy(label, 2 * study.horizon)
        studies[label] = study
    summary = pd.concat([study.growth for study in studies.values()], ignore_index=True)

    verdicts = dict(zip(summary.strategy, summary.growth, strict=True))
    for label in strategies_by_label:
        while studies[label].horizon < max_horizon and _may_be_overtaken(label, studies, verdicts):
            studies[label] = simulate_strategy(label, 2 * studies[label].horizon)
    return GrowthStudy(studies=studies, summary=summary, max_horizon=max_horizon)
