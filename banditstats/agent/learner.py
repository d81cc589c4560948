"""The state of an agent's strategy: one lane of the engine, with arms identified by index."""

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from banditstats.agent.context import Context, IncrementalEncoder
from banditstats.arrays import Array
from banditstats.engine.compiler.binding import bind_kernel, lower_argument
from banditstats.engine.kernel_errors import raise_kernel_error
from banditstats.engine.kernels.memory import read_memory
from banditstats.engine.kernels.single_lane import select_one, update_many, update_one
from banditstats.engine.models import (
    ModelParameters,
    Models,
    create_prior,
    pack_contexts,
    pack_models,
    transform_models,
    unpack_models,
)
from banditstats.engine.records import ArmRecord, DecisionRecord, LaneRecord
from banditstats.engine.state import NO_ARM, RunConfig, State, create_state
from banditstats.engine.trace import StateView, compute_probabilities
from banditstats.errors import InputError
from banditstats.stats.context_columns import ContextColumns
from banditstats.stats.features import FeatureEncoding
from banditstats.strategies import Strategy
from banditstats.strategies.records import compute_arm_probability

RewardType = Literal["binary", "real"] | None

_CHUNK_SIZE = 50_000  # plays whose encoded contexts are in memory at once


class Preview(NamedTuple):
    """The next decision, before it is made. Each array has shape (arm,)."""

    scores: Array
    probabilities: Array


def _format_range(low: float, high: float) -> str:
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


class Learner:
    """Calls the single-lane kernels. It is not thread-safe, and does not validate arm indices.

    Attributes:
        step: The number of plays so far.
        reward_type: The `rewards` option of the agent.
        encoder: None unless the strategy is contextual.
    """

    def __init__(
        self,
        strategy: Strategy,
        arm_count: int,
        config: RunConfig,
        *,
        random_key: Array,
        reward_type: RewardType,
        features: FeatureEncoding,
        compiled: bool,
    ) -> None:
        self.strategy = strategy
        self.config = config
        self.reward_type = reward_type
        self.compiled = compiled
        self.step = 0
        self._set_state(create_state(strategy, arm_count, random_key, window_length=strategy.recall_window()))
        self.encoder = IncrementalEncoder(features) if strategy.traits.is_contextual else None
        if self.encoder:
            self.set_models(create_prior(strategy, arm_count, len(features)))
        self._select_kernel = bind_kernel(select_one, strategy, config, self.state, 0, compiled=compiled)
        self._update_kernel = bind_kernel(
            update_one, strategy, config, self.state, 0, 0, 0.0, 0.0, compiled=compiled
        )
        self._lowered_strategy = lower_argument(strategy, compiled=compiled)

    @functools.cached_property
    def _update_many_kernel(self) -> Callable[[Strategy, RunConfig, State, int, Array, Array, Array], None]:
        indices = np.zeros(1, np.int64)
        floats = np.zeros(1)
        return bind_kernel(
            update_many,
            self.strategy,
            self.config,
            self.state,
            0,
            indices,
            floats,
            floats,
            compiled=self.compiled,
        )

    def _set_state(self, state: State) -> None:
        self.state = state
        self.arms = ArmRecord(state.arms)
        self.lane = LaneRecord(state.lanes)
        # Creating a view costs as much as a decision, so those that every decision uses are cached.
        self._state_view = StateView(self.strategy, state.arms[None], state.lanes)
        self._weights = self.arms.weight[:, 0]
        self.plays = self.arms.plays[:, 0]
        self.random_key = self.lane.random_key

    def copy_state(self) -> State:
        """Return a copy of the state that later updates do not change."""
        return copy.deepcopy(self.state)

    def restore_state(self, state: State, *, step: int) -> None:
        """Return to a result of `copy_state`, which was taken after `step` plays."""
        self._set_state(copy.deepcopy(state))
        self.step = step

    # Contexts

    @property
    def models(self) -> Models:
        """The regression models of a contextual strategy."""
        assert self.state.models is not None
        return self.state.models

    def set_models(self, parameters: ModelParameters) -> None:
        """Replace the regression models, whose number of arms or features may change."""
        feature_count = parameters.coefficients.shape[1]
        context_buffer = pack_contexts(np.zeros((1, feature_count)))
        self.state = self.state._replace(models=pack_models(parameters, context_buffer))

    def set_context(self, context: Context | None, *, update_encoder: bool) -> None:
        """Set the context of the next selection or update. The encoder must learn from each context once."""
        if self.encoder is None or context is None:
            return
        if update_encoder and (transform := self.encoder.update(context)) is not None:
            self.set_models(transform_models(self.strategy, self.models, transform))
        row = self.encoder.encode(context)
        self.models.contexts[: len(row)] = row

    # Selection

    def _set_availability(self, is_available: Array | bool) -> None:
        is_masked = (self.arms.is_eliminated[:, 0] != 0) | ~np.asarray(is_available)
        if is_masked.all():
            raise InputError(f"{self.strategy!r} has eliminated every arm in available. Include another arm.")
        self.arms.is_masked[:, 0] = is_masked
        self.lane.active_arm_count = len(is_masked) - is_masked.sum()

    def select_arm(self, is_available: Array | None) -> tuple[int, list[float]]:
        """Return the index of the selected arm and the probabilities of all arms. The play is not counted."""
        if is_available is not None:
            self._set_availability(is_available)
            try:
                return self.select_arm(None)
            finally:
                self._set_availability(True)
        state = self.state
        arm_index, total_weight, epsilon, active_count = self._select_kernel(
            self._lowered_strategy, self.config, state, self.step
        )
        if arm_index == NO_ARM:
            raise_kernel_error(self.strategy, state.lanes)
        if active_count < len(self.plays):
            times = np.array([self.step])
            [masked] = compute_probabilities(self.strategy, self.config, times, state.arms[None], state.lanes)
            return int(arm_index), masked.tolist()
        # For one decision among all arms, Python floats are faster than `compute_probabilities`.
        weights = self._weights
        if self.strategy.traits.has_probability_formula:
            weights = self._state_view.compute_argmax_probabilities(self.config, float(self.step))[0]
            total_weight = 1.0
        probabilities = [
            compute_arm_probability(weight / total_weight, epsilon, active_count)
            for weight in weights.tolist()
        ]
        return int(arm_index), probabilities

    def preview_selection(self, is_available: Array | None, context: Context | None) -> Preview:
        """Return the scores and the probabilities of the next decision, and leave the state unchanged."""
        state = self.state
        saved_arms = state.arms.copy()
        saved_lanes = state.lanes.copy()
        encoder = self.encoder
        self.encoder = copy.deepcopy(encoder)
        try:
            self.set_context(context, update_encoder=True)
            _, probabilities = self.select_arm(is_available)
            scores = np.fmax(self.arms.score[:, 0], -np.inf)  # replaces the NaN of masked arms
            return Preview(scores=scores, probabilities=np.array(probabilities))
        finally:
            state.arms[:] = saved_arms
            state.lanes[:] = saved_lanes
            self.state = state
            self.encoder = encoder

    # Updates

    def prepare_for_rewards(self, low: float, high: float, *, is_binary: bool) -> None:
        """Validate rewards between `low` and `high`, and switch to real rewards unless `is_binary`."""
        if low < 0 or high > 1:
            self.strategy.check(len(self.plays), low, high)
        if is_binary and self.config.binary:
            return
        if self.reward_type == "binary":
            raise InputError(
                f'This agent has rewards="binary", and got {_format_range(low, high)}. Pass 0 or 1.'
            )
        has_rewards = bool(self.lane.pulls.item())
        if self.config.binary and self.strategy.traits.needs_binary and has_rewards:
            warnings.warn(
                f"{self.strategy!r} modelled rewards as 0 or 1 until it got {_format_range(low, high)},"
                ' and now models them as real numbers. Create the agent with rewards="real", or with'
                ' rewards="binary" to reject such values.',
                skip_file_prefixes=(str(Path(__file__).parent),),
            )
        if not has_rewards:  # `centre` cannot change once squares have been summed around it
            self.config = self.config._replace(binary=False, centre=float((low + high) / 2))
        elif self.config.binary:
            self.config = self.config._replace(binary=False)

    def apply_reward(self, arm_index: int, reward: float, propensity: float) -> None:
        """Update the strategy with the reward of a play that has been counted."""
        self._update_kernel(
            self._lowered_strategy, self.config, self.state, self.step, arm_index, reward, propensity
        )

    def _attach_contexts(self, contexts: ContextColumns | None, start: int, stop: int) -> State:
        """Return the state with a context row for each play in `range(start, stop)`."""
        if self.encoder is None:
            return self.state
        if contexts is None:
            packed_contexts = np.tile(self.models.contexts, stop - start)
        else:
            columns = {name: values[start:stop] for name, values in contexts.items()}
            packed_contexts = pack_contexts(self.encoder.features.encode(columns, stop - start))
        return self.state._replace(models=self.models._replace(contexts=packed_contexts))

    def apply_plays(
        self, arm_indices: Array, rewards: Array, propensities: Array, contexts: ContextColumns | None = None
    ) -> None:
        """Count external plays and apply their rewards in order.

        Without `contexts` they use the current context. A propensity may be NaN unless the strategy reads it.
        """
        saved_state = self.copy_state()
        for start in range(0, len(arm_indices), _CHUNK_SIZE):
            stop = min(start + _CHUNK_SIZE, len(arm_indices))
            self._update_many_kernel(
                self._lowered_strategy,
                self.config,
                self._attach_contexts(contexts, start, stop),
                self.step + start,
                arm_indices[start:stop],
                rewards[start:stop],
                propensities[start:stop],
            )
        if np.isnan(self.arms.memory).any() or np.isnan(self.lane.memory).any():
            self._set_state(saved_state)
            raise InputError(
                f"{self.strategy!r} weights each reward by its inverse propensity. Pass the propensity of"
                " every play."
            )
        self.step += len(arm_indices)

    def add_sums(self, arm_index: int, count: int, total: float, scatter: float) -> None:
        """Add `count` plays to a strategy that ignores their order. `scatter` is Σ(reward − mean)²."""
        arm = ArmRecord(self.state.arms[arm_index : arm_index + 1])
        for sums in (arm, self.lane):
            sums.pulls += count
            sums.total += total
            sums.squares += scatter + count * (total / count - self.config.centre) ** 2
        arm.plays += count
        arm.estimate = arm.total / arm.pulls
        self.step += count

    def replace_zero_reward(self, arm_index: int, reward: float) -> None:
        """Replace a reward of 0 with `reward`, in a strategy that ignores the order of plays."""
        arm = ArmRecord(self.state.arms[arm_index : arm_index + 1])
        for sums in (arm, self.lane):
            sums.total += reward
            sums.squares += reward * (reward - 2 * self.config.centre)
        arm.estimate = arm.total / arm.pulls

    # Changes to the set of arms

    def _rebuild_arms(self, kept_indices: Sequence[int], new_count: int) -> None:
        """Keep the arms at `kept_indices`, and append `new_count` arms in their initial state."""
        records = create_state(self.strategy, len(kept_indices) + new_count, self.random_key).arms
        arms = ArmRecord(records)
        tie_salts = arms.tie_salt.copy()  # a salt belongs to an index, not to an arm
        records[: len(kept_indices)] = self.state.arms[kept_indices]
        arms.tie_salt = tie_salts
        if arms.is_eliminated.all():  # the last active arm was removed, so the others are reinstated
            arms.is_eliminated[:] = 0
        self._set_state(self.state._replace(arms=records))
        if self.encoder:
            current = unpack_models(self.models)
            prior = create_prior(self.strategy, new_count, len(self.encoder.features))
            coefficients = np.concatenate([current.coefficients[kept_indices], prior.coefficients])
            covariances = np.concatenate([current.covariances[kept_indices], prior.covariances])
            self.set_models(ModelParameters(coefficients=coefficients, covariances=covariances))
        self._set_availability(True)

    def add_arm(self) -> None:
        """Append an arm without plays."""
        memories = [read_memory(self.strategy.arm_memory, slots, 0) for slots in self.arms.memory]
        initial_memory = self.strategy.newcomer_memory(memories)
        self._rebuild_arms(list(range(len(self.plays))), new_count=1)
        self.arms.memory[-1, :, 0] = initial_memory

    def remove_arm(self, arm_index: int) -> None:
        """Remove an arm. The indices of later arms decrease by 1."""
        self._rebuild_arms([index for index in range(len(self.plays)) if index != arm_index], new_count=0)
        window_arms = DecisionRecord(self.state.window).arm
        window_arms[window_arms == arm_index] = NO_ARM
        window_arms[window_arms > arm_index] -= 1
