"""`simulate_log`: one run, as the log that a production system would write."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.durations import parse_duration
from banditstats.engine.runner import Job
from banditstats.engine.trace import Trace, trace_decisions
from banditstats.environments.arm_values import broadcast_to_arms
from banditstats.environments.base import Environment
from banditstats.environments.contextual import Contextual
from banditstats.errors import InputError, Seed, validate_context_names, validate_float
from banditstats.simulation.options import create_jobs
from banditstats.strategies import Strategy
lazy from banditstats.simulation.late_rewards import LateRun, run_with_late_rewards

type Duration = str | float | datetime.timedelta
type RewardDelay = Duration | Sequence[Duration] | Mapping[Any, Duration]

MAX_LOG_VALUES = 500_000_000  # rows × columns
_FIXED_COLUMN_COUNT = 4  # time, arm, reward and propensity
_SECONDS_PER_DAY = 86_400
_MAX_DAYS = 36_500
_START_TIME = pd.Timestamp("2026-01-01")
_UNIT_COLUMN = "user_id"


class EventLog(NamedTuple):
    """A simulated run with late rewards, as the two tables that `analyze` joins.

    Attributes:
        assignments: One row per step, with `user_id` and without `reward`.
        events: `user_id`, `time`, `event` (always "conversion") and `reward`, for each nonzero reward that
            arrived before the run ended.
    """

    assignments: pd.DataFrame
    events: pd.DataFrame


class _RunKeywords(TypedDict, total=False):
    rng: Seed
    ties: str
    batch: int
    delay: int
    daily: float | None
    compiled: bool


def _get_contexts(environment: Environment) -> Mapping[str, Array]:
    return environment.columns if isinstance(environment, Contextual) else {}


def _convert_to_times(steps: Array, daily: float | None) -> Array | pd.DatetimeIndex:
    if daily is None:
        return steps
    microseconds = np.rint(steps * (1e6 * _SECONDS_PER_DAY / daily)).astype(np.int64)
    return _START_TIME + pd.to_timedelta(microseconds, unit="us")


def _parse_mean_delays(reward_delay: RewardDelay, labels: tuple[str, ...], daily: float | None) -> Array:
    """Return each arm's mean delay in steps."""

    def parse_delay(duration: Duration) -> float:
        if not isinstance(duration, str | datetime.timedelta):
            return duration
        if daily is None:
            raise InputError(
                f"reward_delay={duration!r} needs daily, the number of steps in a day. Pass daily, or a"
                " number of steps."
            )
        return parse_duration("reward_delay", duration, has_dates=True) * daily / _SECONDS_PER_DAY

    steps: object
    if isinstance(reward_delay, Mapping):
        steps = {arm: parse_delay(duration) for arm, duration in reward_delay.items()}
    elif isinstance(reward_delay, Sequence) and not isinstance(reward_delay, str):
        steps = list(map(parse_delay, reward_delay))
    else:
        steps = parse_delay(reward_delay)
    return broadcast_to_arms("reward_delay", steps, labels, at_least=0)


def _build_log(environment: Environment, run: Trace | LateRun, daily: float | None) -> pd.DataFrame:
    steps = np.arange(len(run.arm))
    columns = {
        "time": _convert_to_times(steps, daily),
        "arm": pd.array(environment.labels, dtype="str").take(run.arm),
        "reward": run.reward,
        "propensity": run.probabilities[steps, run.arm],
    }
    for arm_index, arm_label in enumerate(environment.labels):
        columns[f"propensity_{arm_label}"] = run.probabilities[:, arm_index]
    for name, values in _get_contexts(environment).items():
        columns[name] = values[run.row]
    return pd.DataFrame(columns)


def _simulate_event_log(job: Job, reward_delay: RewardDelay, daily: float | None) -> EventLog:
    environment = job.environment
    if job.config.delay:
        raise InputError("delay and reward_delay both set when rewards arrive. Pass only one of them.")
    if _UNIT_COLUMN in _get_contexts(environment):
        raise InputError(f"With reward_delay, the log has its own {_UNIT_COLUMN!r}. Rename that context.")
    run = run_with_late_rewards(job, _parse_mean_delays(reward_delay, environment.labels, daily))
    assignments = _build_log(environment, run, daily).drop(columns="reward")
    assignments.insert(0, _UNIT_COLUMN, np.arange(job.step_count))
    units = np.flatnonzero((run.reward != 0) & (run.arrival_time < job.step_count))
    units = units[np.argsort(run.arrival_time[units], kind="stable")]
    events = {
        _UNIT_COLUMN: units,
        "time": _convert_to_times(run.arrival_time[units], daily),
        "event": "conversion",
        "reward": run.reward[units],
    }
    return EventLog(assignments, pd.DataFrame(events))


@overload
def simulate_log(
    environment: Environment,
    strategy: Strategy,
    *,
    horizon: int,
    reward_delay: None = None,
    **options: Unpack[_RunKeywords],
) -> pd.DataFrame: ...
@overload
def simulate_log(
    environment: Environment,
    strategy: Strategy,
    *,
    horizon: int,
    reward_delay: RewardDelay,
    **options: Unpack[_RunKeywords],
) -> EventLog: ...
def simulate_log(
    environment: Environment,
    strategy: Strategy,
    *,
    horizon: int,
    rng: Seed = None,
    ties: str = "random",
    batch: int = 1,
    delay: int = 0,
    reward_delay: RewardDelay | None = None,
    daily: float | None = None,
    compiled: bool = True,
) -> pd.DataFrame | EventLog:
    """Return the log of one run, which is the first repetition of `simulate` with the same options.

    Args:
        environment: The arms.
        strategy: The logging policy.
        horizon: The number of steps.
        rng: A seed or a NumPy generator.
        ties: "random", or "first" for the first of the arms with the top score.
        batch: The strategy is updated after every `batch` steps.
        delay: A reward arrives this many steps after its decision.
        reward_delay: The mean of an exponential delay, for all arms or as a list or dict by arm: a number of
            steps or, with `daily`, a length such as "3d". The strategy sees 0 until a reward arrives.
        daily: The steps in a day. `time` then holds timestamps from 1 January 2026.
        compiled: False runs plain Python, slowly, so that `print` and a debugger work in a strategy.

    Returns:
        One row per step. The columns are `time`, `arm`, `reward`, `propensity` (of the chosen arm),
        `propensity_<arm>` for each arm, and any context columns. With `reward_delay`, the pair of tables
        `(assignments, events)`, which share `user_id`. The rewards are then events, up to the end of the run.

    Raises:
        InputError: An option is out of range, a context has the name of another column, or the log would
            exceed 500 million values.

    Examples:
        >>> import banditstats as bs
        >>> bs.simulate_log(bs.Bernoulli([0.2, 0.8]), bs.EpsilonGreedy(0.2), horizon=3, rng=1)
           time arm  reward  propensity  propensity_A  propensity_B
        0     0   A     0.0         0.5           0.5           0.5
        1     1   B     1.0         0.5           0.5           0.5
        2     2   B     1.0         0.9           0.1           0.9
    """
    [job] = create_jobs(
        environment,
        [strategy],
        horizon=horizon,
        repetitions=1,
        rng=rng,
        ties=ties,
        batch=batch,
        delay=delay,
        compiled=compiled,
    ).values()
    contexts = _get_contexts(environment)
    validate_context_names(contexts)
    column_count = _FIXED_COLUMN_COUNT + len(environment.labels) + len(contexts)
    if job.step_count * column_count > MAX_LOG_VALUES:
        raise InputError(
            f"A log of horizon={job.step_count:,} rows and {column_count:,} columns exceeds the limit of"
            f" {MAX_LOG_VALUES:,} values. Lower horizon, or use simulate."
        )

    if daily is not None:
        daily = validate_float("daily", daily, at_least=job.step_count / _MAX_DAYS)
    if reward_delay is not None:
        return _simulate_event_log(job, reward_delay, daily)
    return _build_log(environment, trace_decisions(job), daily)
