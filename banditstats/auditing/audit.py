"""`audit`: test whether a log came from a strategy."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from banditstats.auditing.history import History, add_features
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.auditing.loader import GroupColumns, read_histories
from banditstats.auditing.result import Audit, Audits
from banditstats.auditing.verdict import ROUNDING_ERROR, decide_verdict, fit_best_variant
from banditstats.data.options import ColumnChoice, RewardKeywords, add_context, build_single_reward_options
from banditstats.data.sources.data_source import DataSource
from banditstats.errors import InputError, format_quoted_list, validate_choice, validate_float, validate_int
from banditstats.results import VariableName
from banditstats.simulation.options import MAX_PENDING_REWARDS, label_strategies
from banditstats.strategies import KLUCB, Strategy, catalog
from banditstats.strategies.base import TIE_RULES

_ROOT_FINDING_TOLERANCE = 2.5e-4  # twice the default tolerance of R's uniroot
_CLOCK_OFFSETS = {"completed": 0, "current": 1}  # added to the number of completed plays to give t


def _choose_default_tolerance(strategy: Strategy, history: History) -> float:
    if isinstance(strategy, KLUCB):
        return _ROOT_FINDING_TOLERANCE
    return ROUNDING_ERROR * (float(np.nanstd(history.trials.reward)) or 1)


def _parse_strategy(strategy: Strategy | str, has_context: bool) -> Strategy:
    if isinstance(strategy, str):
        strategy = catalog.parse_strategy(strategy)
    [validated] = label_strategies([strategy]).values()
    if validated.traits.is_contextual and not has_context:
        raise InputError(f"{validated!r} is a contextual strategy. Name its context columns with context.")
    return validated


def _parse_strategies(
    strategy: Strategy | str | Mapping[Any, Strategy | str], has_context: bool
) -> Strategy | dict[str, Strategy]:
    """Return one strategy for all agents, or a strategy for each agent's label."""
    if isinstance(strategy, Mapping):
        return {str(agent): _parse_strategy(strategy[agent], has_context) for agent in strategy}
    return _parse_strategy(strategy, has_context)


def _get_agent_strategy(strategies: Strategy | Mapping[str, Strategy], agent: str | None) -> Strategy:
    if isinstance(strategies, Strategy):
        return strategies
    if agent is None:
        raise InputError("strategy is a dict of agent to strategy. Name the agents' column with agent.")
    if agent not in strategies:
        raise InputError(
            f"strategy has no entry for the agent {agent!r}, only for {format_quoted_list(strategies)}."
        )
    return strategies[agent]


def _to_population_setting(population: object) -> str | None:
    """Return the path of `population`, or a placeholder for an in-memory table."""
    if isinstance(population, str | os.PathLike):
        return str(os.fspath(population))
    return None if population is None else VariableName("population")


def audit(
    log: DataSource,
    strategy: Strategy | str | Mapping[Any, Strategy | str],
    *,
    arms: Iterable[object] | None = None,
    repetition: ColumnChoice = None,
    agent: ColumnChoice = None,
    clock: str = "completed",
    ties: str | None = None,
    batch: int = 1,
    delay: int = 0,
    warmup: int = 0,
    horizon: int | None = None,
    tolerance: float | None = None,
    context: str | Iterable[str] | None = None,
    population: object = None,
    compiled: bool = True,
    **columns: Unpack[RewardKeywords],
) -> Audit | Audits:
    """Test whether a log came from a strategy, in any language, and reconstruct its propensities.

    Args:
        log: Every decision from the first on, one in each row, in order or with times.
        strategy: A strategy, or text such as "UCB1(c=2)"; or a dict of agent to either.
        arms: All arms in the program's order. By default those in the log, in natural order.
        repetition: The column that identifies independent runs. Common names are inferred.
        agent: The column that identifies each row's agent. Common names are inferred; False ignores them.
        clock: "completed" if t is the number of plays before a decision, "current" if it includes that one.
        ties: "random" or "first" to test the tie rule too. By default any rule is accepted.
        batch: The number of steps between two updates of the program's state.
        delay: The number of steps by which rewards were delayed.
        warmup: The number of steps at the start of each run that update the state but are not checked.
        horizon: The number of plays that the program planned for. By default the length of the longest run,
            or no horizon if only that fits.
        tolerance: The largest difference between scores that count as tied. The default covers rounding.
        context: The columns that a contextual strategy observed.
        population: The table or file of contexts from which their scales came. By default the log.
        compiled: False runs the strategy as plain Python.
        **columns: The column and file options of `analyze`.

    Returns:
        An `Audit`, or `Audits` with one for each agent if the log has several.

    Raises:
        InputError: An option is invalid, the log cannot be read as a sequence of decisions, or its rewards
            are outside the strategy's range.

    Examples:
        >>> import banditstats as bs
        >>> log = bs.simulate_log(bs.Bernoulli([0.2, 0.6]), bs.UCB1(), horizon=500, rng=1)
        >>> bs.audit(log, bs.UCB1()).status
        'agrees'
        >>> result = bs.audit(log, bs.UCB1(c=0.5))
        >>> result.status, result.cause
        ('differs', 'constant')
    """
    options = add_context(build_single_reward_options(columns), context)
    strategies = _parse_strategies(strategy, has_context=bool(options.covariates))
    clock_offset = _CLOCK_OFFSETS[validate_choice("clock", clock, _CLOCK_OFFSETS)]
    if ties:
        validate_choice("ties", ties, TIE_RULES)
    batch = validate_int("batch", batch, at_least=1, at_most=MAX_PENDING_REWARDS)
    delay = validate_int("delay", delay, at_least=0, at_most=MAX_PENDING_REWARDS)
    warmup_steps = validate_int("warmup", warmup, at_least=0)
    declared_horizon = None if horizon is None else validate_int("horizon", horizon, at_least=1)
    declared_tolerance = None if tolerance is None else validate_float("tolerance", tolerance, above=0)
    if isinstance(arms, Iterable):
        arms = list(arms)
    settings = {
        "strategy": repr(strategies),
        **columns,
        "arms": arms,
        "repetition": repetition,
        "ties": ties,
        "batch": batch,
        "delay": delay,
        "warmup": warmup or None,
        "agent": agent,
        "clock": clock if clock_offset else None,
        "horizon": horizon,
        "tolerance": tolerance,
        "context": list(options.covariates) or None,
        "population": _to_population_setting(population),
    }

    def audit_history(history: History) -> Audit:
        agent_strategy = _get_agent_strategy(strategies, history.agent)
        if agent_strategy.traits.is_contextual:
            history = add_features(history, population)
        rewards = history.trials.reward
        agent_strategy.check(len(history.arms), np.nanmin(rewards), np.nanmax(rewards))
        hypothesis = Hypothesis(
            strategy=agent_strategy,
            horizon=declared_horizon or int(history.run_lengths.max()),
            ties=ties,
            batch=batch,
            delay=delay,
            warmup=warmup_steps,
            tolerance=declared_tolerance or _choose_default_tolerance(agent_strategy, history),
            compiled=compiled,
            clock_offset=clock_offset,
        )
        fit = fit_best_variant(hypothesis, history, is_horizon_declared=horizon is not None)
        verdict = decide_verdict(fit, has_population=population is not None)
        return Audit(verdict=verdict, settings=settings).add_input_paths(population)

    histories = read_histories(log, options, arms, GroupColumns(repetition=repetition, agent=agent))
    if histories[0].agent is None:
        return audit_history(histories[0])
    audits = {str(history.agent): audit_history(history) for history in histories}
    return Audits(audits=audits, settings=settings).add_input_paths(population)
