"""Errors inside a kernel. A kernel cannot raise, so it stores a code that Python turns into an exception."""

from banditstats.arrays import Array
from banditstats.engine.records import LaneRecord
from banditstats.environments.base import Environment
from banditstats.errors import MAX_SWEEPS, InputError
from banditstats.strategies import Strategy

# Values of `LaneRecord.error_code`
NAN_SCORE = 1
NAN_MEMORY = 2
TOO_MANY_SWEEPS = 3
INVALID_MEAN = 4
INVALID_REWARD = 5


def record_error(lanes: LaneRecord, lane: int, step: int, error_code: int) -> None:
    """Store an error in a lane, unless it has an earlier one. Kernels call this."""
    if not lanes.error_step[lane]:
        lanes.error_step[lane] = step + 1
        lanes.error_code[lane] = error_code


def raise_kernel_error(
    strategy: Strategy, lane_records: Array, environment: Environment | None = None, repetition_count: int = 1
) -> None:
    """Raise `InputError` for the earliest error in the first `repetition_count` lanes, if there is one."""
    lanes = LaneRecord(lane_records)
    error_steps = lanes.error_step.ravel()[:repetition_count]
    if not error_steps.any():
        return
    step = error_steps[error_steps > 0].min()
    error_code = lanes.error_code.ravel()[(error_steps == step).argmax()]
    if environment is not None and error_code in (INVALID_MEAN, INVALID_REWARD):
        message = _format_environment_error(environment, error_code, step)
    else:
        message = _format_strategy_error(strategy, error_code, step)
    raise InputError(f"{message} To debug it as plain Python, pass compiled=False.")


def _format_environment_error(environment: Environment, error_code: int, step: int) -> str:
    low, high = environment.support
    support = f"between {low:g} and {high:g}"
    if error_code == INVALID_MEAN:
        return f"{environment!r} returned a mean that is not {support} at step {step:,}."
    expected = "0 or 1" if environment.binary else f"a finite number {support}"
    return f"{environment!r} returned a reward that is not {expected} at step {step:,}."


def _format_strategy_error(strategy: Strategy, error_code: int, step: int) -> str:
    if error_code == TOO_MANY_SWEEPS:
        return f"{strategy!r}: wants_sweep still returned True after {MAX_SWEEPS:,} sweeps, at step {step:,}."
    if error_code == NAN_MEMORY:
        return f"{strategy!r} returned NaN from visit_arm at step {step:,}. {_format_nan_hint(strategy)}"
    return (
        f"{strategy!r} scored an arm NaN at step {step:,}. An arm starts with pulls = 0: return"
        f" arm.untried() for it. {_format_nan_hint(strategy)}"
    )


def _format_nan_hint(strategy: Strategy) -> str:
    if strategy.traits.has_declared_needs:
        hint = f"The statistics that needs = {strategy.needs!r} leaves out are NaN."
    else:
        hint = 'If its scores are random and it learns from propensities, declare needs = ("propensity",).'
    if not strategy.traits.is_contextual:
        hint += " Only a LinearStrategy or a LogisticStrategy has arm.uncertainty."
    return hint
