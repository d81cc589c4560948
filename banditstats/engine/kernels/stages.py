"""Stages that only some strategies need, and that are not compiled for the others."""

from collections.abc import Callable
from typing import NamedTuple

from banditstats.strategies.base import Strategy
from banditstats.strategies.traits import Traits

type Stage = Callable[..., None]


class ConditionalStage(NamedTuple):
    """A stage, and the predicate that selects the strategies for which it runs."""

    stage: Stage
    is_required: Callable[[Traits], bool]


# By the function that `only_if` returns. The compiler evaluates the predicate at compile time.
CONDITIONAL_STAGES: dict[Stage, ConditionalStage] = {}


def only_if(is_required: Callable[[Traits], bool]) -> Callable[[Stage], Stage]:
    """Return a decorator for a stage whose first argument is the strategy.

    The stage is skipped if `is_required(strategy.traits)` is false, or if its last argument is None, which
    denotes an optional buffer that was not allocated.
    """

    def decorate(stage: Stage) -> Stage:
        def run_if_required(strategy: Strategy, *arguments: object) -> None:
            if is_required(strategy.traits) and arguments[-1] is not None:
                stage(strategy, *arguments)

        CONDITIONAL_STAGES[run_if_required] = ConditionalStage(stage, is_required)
        return run_if_required

    return decorate
