"""Replay of logged decisions through a strategy, which records what the strategy would have chosen."""

from collections.abc import Iterator

from banditstats.arrays import Array
from banditstats.engine.compiler.binding import bind_kernel, lower_argument
from banditstats.engine.kernel_errors import raise_kernel_error
from banditstats.engine.kernels.single_lane import LoggedDecisions, replay_steps
from banditstats.engine.models import create_prior, pack_contexts, pack_models
from banditstats.engine.state import (
    MAX_HISTORY_ARM_RECORDS,
    RunConfig,
    State,
    allocate_history,
    create_state,
    derive_repetition_keys,
)
from banditstats.strategies import Strategy

_REPLAY_SEED = 2**62  # unlikely to be the seed of the logged run, whose draws the replay would then repeat


def replay_decisions(
    strategy: Strategy,
    config: RunConfig,
    arm_count: int,
    log: LoggedDecisions,
    contexts: Array | None,
    compiled: bool,
) -> Iterator[tuple[slice, State]]:
    """Yield the rows of each chunk of `log`, and the state behind each of its decisions.

    `contexts` has shape (step, feature). The `arms` of each state have shape (step, arm).
    """
    step_count = len(log.arm)
    keys = derive_repetition_keys(_REPLAY_SEED, 0, 1)
    window_length = min(int(strategy.recall_window()), step_count)
    state = create_state(strategy, arm_count, keys, window_length=window_length)
    if contexts is not None:
        prior = create_prior(strategy, arm_count, contexts.shape[1])
        state = state._replace(models=pack_models(prior, pack_contexts(contexts)))
    empty_history = allocate_history(state, 0)
    kernel = bind_kernel(replay_steps, strategy, config, state, log, 0, 0, empty_history, compiled=compiled)
    lowered_strategy = lower_argument(strategy, compiled=compiled)
    chunk_length = max(1, MAX_HISTORY_ARM_RECORDS // arm_count)
    for start in range(0, step_count, chunk_length):
        stop = min(start + chunk_length, step_count)
        history = allocate_history(state, stop - start)
        kernel(lowered_strategy, config, state, log, start, stop, history)
        raise_kernel_error(strategy, state.lanes)
        yield slice(start, stop), history._replace(arms=history.arms.reshape(-1, arm_count))
