"""One run in which each reward arrives after a random delay, and counts as 0 until then."""

import dataclasses
import heapq
from typing import NamedTuple, override

import numpy as np

from banditstats.agent.context import Context
from banditstats.agent.learner import Learner
from banditstats.agent.observations import depends_on_order
from banditstats.arrays import Array
from banditstats.engine.runner import Job
from banditstats.engine.state import derive_repetition_keys
from banditstats.engine.trace import trace_decisions
from banditstats.environments.contextual import Contextual
from banditstats.errors import InputError
from banditstats.stats.features import FeatureEncoding
from banditstats.strategies import Arm, Round, Strategy

# For a strategy that is refitted to the whole history, as horizon² / batch. It takes about a minute.
MAX_REFITTED_PLAYS = 4_000_000_000


class LateRun(NamedTuple):
    """The decisions of one run. Arrays are by step.

    Attributes:
        arm: The index of the chosen arm.
        probabilities: Of every arm, with shape (step, arm).
        row: The index of the context.
        reward: The final reward, whether or not it arrives within the run.
        arrival_time: When the reward arrives, in steps from the start.
    """

    arm: Array
    probabilities: Array
    row: Array
    reward: Array
    arrival_time: Array


class _ConstantArm(Strategy):
    """Always play one arm."""

    arm_index: int
    needs = ()

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return 1.0 if arm.position == self.arm_index else 0.0


class _LateFeedback:
    """A strategy whose state is that of all decisions so far, with 0 for each pending reward."""

    def __init__(self, job: Job, potential_rewards: Array, rows: Array) -> None:
        environment = job.environment
        is_contextual = job.strategy.traits.is_contextual
        columns = environment.columns if is_contextual and isinstance(environment, Contextual) else {}
        self._needs_refit = is_contextual or depends_on_order(job.strategy)
        if self._needs_refit and job.step_count**2 / job.config.batch > MAX_REFITTED_PLAYS:
            raise InputError(
                f"With reward_delay, {job.strategy!r} is refitted whenever a reward arrives, so horizon² /"
                f" batch must be at most {MAX_REFITTED_PLAYS:,}. Raise batch, or lower horizon."
            )
        self._contexts = {name: values[rows] for name, values in columns.items()}
        self._learner = Learner(
            job.strategy,
            len(environment.labels),
            job.config._replace(batch=1, binary=environment.binary),
            random_key=derive_repetition_keys(job.seed, 0, 1),
            reward_type=None,
            features=FeatureEncoding.from_columns(columns),
            compiled=job.compiled,
        )
        self._learner.prepare_for_rewards(
            potential_rewards.min(initial=0), potential_rewards.max(initial=0), is_binary=environment.binary
        )
        self._initial_state = self._learner.copy_state()
        self._arms = np.zeros(job.step_count, np.int64)
        self._propensities = np.zeros(job.step_count)
        self._visible_rewards = np.zeros(job.step_count)
        self._fitted_count = 0

    def _set_context(self, step: int) -> None:
        context: Context | None = None
        if encoder := self._learner.encoder:
            context = encoder.parse({name: values[step] for name, values in self._contexts.items()})
        self._learner.set_context(context, update_encoder=False)

    def select_arm(self) -> tuple[int, list[float]]:
        """Make the next decision, and return its arm and the probabilities of all arms."""
        learner = self._learner
        step = learner.step
        self._set_context(step)
        arm_index, probabilities = learner.select_arm(None)
        learner.plays[arm_index] += 1
        learner.step += 1
        self._arms[step] = arm_index
        self._propensities[step] = probabilities[arm_index]
        return arm_index, probabilities

    def update(self, arrived_rewards: dict[int, float]) -> None:
        """Learn the decisions since the last update, and `arrived_rewards`, by the step of their decision."""
        learner = self._learner
        step_count = learner.step
        for step, reward in arrived_rewards.items():
            self._visible_rewards[step] = reward
        revised_steps = [step for step in arrived_rewards if step < self._fitted_count]
        if revised_steps and self._needs_refit:
            learner.restore_state(self._initial_state, step=0)
            history = (self._arms, self._visible_rewards, self._propensities)
            arms, rewards, propensities = (values[:step_count] for values in history)
            learner.apply_plays(arms, rewards, propensities, self._contexts)
        else:
            for step in revised_steps:
                learner.replace_zero_reward(self._arms[step], self._visible_rewards[step])
            for step in range(self._fitted_count, step_count):
                self._set_context(step)
                learner.apply_reward(self._arms[step], self._visible_rewards[step], self._propensities[step])
        self._fitted_count = step_count


def run_with_late_rewards(job: Job, mean_delays: Array) -> LateRun:
    """Return the first repetition of `job` under exponential delays. `mean_delays` is in steps, by arm."""
    # The engine cannot revise a reward, so it only draws what each arm would pay at each step.
    traces = [
        trace_decisions(dataclasses.replace(job, strategy=_ConstantArm(arm_index)))
        for arm_index in range(len(mean_delays))
    ]
    potential_rewards = np.column_stack([trace.reward for trace in traces])
    relative_delays = np.random.default_rng(job.seed).exponential(size=job.step_count)
    run = LateRun(
        arm=np.zeros(job.step_count, np.int64),
        probabilities=np.zeros(potential_rewards.shape),
        row=traces[0].row,
        reward=np.zeros(job.step_count),
        arrival_time=np.zeros(job.step_count),
    )
    feedback = _LateFeedback(job, potential_rewards, run.row)
    pending: list[tuple[float, int]] = []  # a heap of arrival times, with the steps of their decisions
    for step in range(job.step_count):
        if step % job.config.batch == 0:
            arrived_rewards = {}
            while pending and pending[0][0] <= step:
                _, decision_step = heapq.heappop(pending)
                arrived_rewards[decision_step] = run.reward[decision_step]
            feedback.update(arrived_rewards)
        arm_index, run.probabilities[step] = feedback.select_arm()
        run.arm[step] = arm_index
        run.reward[step] = potential_rewards[step, arm_index]
        run.arrival_time[step] = step + mean_delays[arm_index] * relative_delays[step]
        if run.reward[step]:
            heapq.heappush(pending, (run.arrival_time[step], step))
    return run
