"""`Agent`: the public, thread-safe interface that validates input and tracks pending decisions."""

import json
from collections.abc import Iterable
from typing import Any, Self, Unpack

import numpy as np

from banditstats.agent.context import Context, RawContext, list_context_rows, name_context_values
from banditstats.agent.decision import Decision, PendingDecision
from banditstats.agent.forking import create_lock
from banditstats.agent.learner import Learner, Preview, RewardType
from banditstats.agent.observations import (
    MAX_PLAYS_PER_CALL,
    apply_observation,
    apply_trials,
    filter_trials,
    read_log_trials,
    validate_observation,
    validate_reward,
)
from banditstats.agent.pending import REMOVED_ARM, PendingEntry, create_id, reindex_after_removal
from banditstats.agent.serialization import (
    restore_learner,
    restore_pending,
    restore_strategy,
    serialize_agent,
)
from banditstats.agent.stored_format import parse_document
from banditstats.arrays import Array
from banditstats.engine.state import RunConfig, derive_repetition_keys
from banditstats.errors import (
    InputError,
    Seed,
    resolve_seed,
    validate_arm_labels,
    validate_choice,
    validate_int,
)
from banditstats.stats.features import FeatureEncoding
from banditstats.strategies import Strategy
from banditstats.strategies.base import TIE_RULES
lazy from banditstats.data.options import RewardKeywords, add_context, build_single_reward_options
lazy from banditstats.data.sources.data_source import DataSource
lazy from banditstats.data.tables.contexts import read_contexts
lazy from banditstats.data.trials import Trials

type _PickledState = tuple[str, Strategy, tuple[Any, ...], bool]  # JSON, strategy, arm values, compiled


def _derive_random_key(rng: Seed) -> Array:
    """Return the key of repetition 0, so that an agent has the random stream of `simulate_log`."""
    return derive_repetition_keys(resolve_seed(rng), 0, 1)


class Agent:
    """Selects arms one decision at a time, and learns from rewards that may be delayed and out of order.

    With the same seed and rewards it makes the decisions of `simulate_log`. It is thread-safe and picklable.
    In a forked child process it has a new random stream. A call with invalid input leaves it unchanged.

    Args:
        strategy: Any strategy.
        arms: The names of the arms, or their number.
        rng: A seed or a NumPy generator.
        ties: "random", or "first" to select the first of the arms with the highest score.
        horizon: The planned number of plays, for a strategy that uses it.
        rewards: "binary" accepts only 0 and 1, and "real" accepts any number. By default rewards are treated
            as binary until another value arrives, and a strategy that then changes its model warns.
        contexts: A table of typical contexts, from which scales and categories are fitted. By default they
            are learnt incrementally.
        compiled: False runs plain Python, for a debugger.

    Raises:
        InputError: An argument is invalid, or the strategy cannot be compiled.

    Examples:
        >>> import banditstats as bs
        >>> agent = bs.Agent(bs.UCB1(), ["A", "B"], rng=1, compiled=False)
        >>> for _ in range(10):
        ...     decision = agent.select()
        ...     agent.update(decision, reward=decision.arm == "B")
        >>> agent.select().arm
        'B'
        >>> agent
        <Agent UCB1() on 2 arms: 11 plays, 1 pending>
    """

    def __init__(
        self,
        strategy: Strategy,
        arms: Iterable[Any] | int,
        *,
        rng: Seed = None,
        ties: str = "random",
        horizon: int = 0,
        rewards: RewardType = None,
        contexts: Any = None,
        compiled: bool = True,
    ) -> None:
        if not isinstance(arms, Iterable):
            arms = range(validate_int("arms", arms, at_least=1, at_most=1e6))
        if not isinstance(strategy, Strategy):
            raise InputError(f"{strategy!r} is not a strategy. Pass an instance, such as bs.UCB1().")
        self.strategy = strategy
        self.values = tuple(arms)
        self.arms = validate_arm_labels(self.values, min_count=1)
        strategy.check(len(self.arms), 0, 1)
        horizon = validate_int("horizon", horizon, at_least=0)
        if strategy.traits.needs_horizon and not horizon:
            raise InputError(f"{strategy!r} needs the planned number of plays. Pass horizon=.")
        if rewards:
            validate_choice("rewards", rewards, ("binary", "real"))
        random_ties = validate_choice("ties", ties, TIE_RULES) == "random"
        has_contexts = contexts is not None and strategy.traits.is_contextual
        features = FeatureEncoding.from_columns(read_contexts(contexts) if has_contexts else {})
        self._learner = Learner(
            strategy,
            len(self.arms),
            RunConfig(horizon=float(horizon), random_ties=random_ties, binary=rewards != "real"),
            random_key=_derive_random_key(rng),
            reward_type=rewards,
            features=features,
            compiled=compiled,
        )
        self._pending: dict[int, PendingEntry] = {}  # by id, oldest first
        self._lock = create_lock(self._learner)

    # Selection

    def _get_arm_index(self, arm: object) -> int:
        return self.arms.index(validate_choice("arm", str(arm), self.arms))

    def _build_availability_mask(self, available: Iterable[object] | None) -> Array | None:
        if available is None:
            return None
        is_collection = isinstance(available, Iterable) and not isinstance(available, str)
        arm_indices = [self._get_arm_index(arm) for arm in available] if is_collection else []
        if not arm_indices:
            raise InputError(f"available must be a list of one arm or more, got {available!r}.")
        is_available = np.zeros(len(self.arms), bool)
        is_available[arm_indices] = True
        return is_available

    def _parse_context(self, context: object) -> tuple[RawContext | None, Context | None]:
        """Return the caller's values by name and, for a contextual strategy, their parsed form."""
        encoder = self._learner.encoder
        if context is None:
            if encoder:
                raise InputError(f"{self.strategy!r} chooses by context. Pass context={{name: value, ...}}.")
            return None, None
        raw_context = name_context_values(context)
        return raw_context, encoder.parse(raw_context) if encoder else None

    def _make_decision(self, is_available: Array | None, context: object) -> Decision:
        learner = self._learner
        raw_context, parsed_context = self._parse_context(context)
        learner.set_context(parsed_context, update_encoder=True)
        arm_index, probabilities = learner.select_arm(is_available)
        step = learner.step
        learner.plays[arm_index] += 1
        learner.step += 1
        label = self.arms[arm_index]
        propensity = probabilities[arm_index]
        decision_id = create_id(learner.random_key.item(), step, label, parsed_context, self._pending)
        self._pending[decision_id] = PendingEntry(arm_index, propensity, parsed_context, step)
        probabilities_by_arm = dict(zip(self.arms, probabilities, strict=True))
        return Decision(
            label,
            propensity,
            decision_id,
            probabilities_by_arm,
            self.values[arm_index],
            raw_context,
            step=step,
        )

    def select(self, *, available: Iterable[Any] | None = None, context: Any = None) -> Decision:
        """Select an arm.

        The decision is pending until `update` receives its reward: 0 if there was no conversion.

        Args:
            available: The arms that may be selected; by default all.
            context: A dict or a list of numbers, times, categories and missing values.

        Raises:
            InputError: An arm is unknown, or a context is invalid or is required and absent.
        """
        with self._lock:
            return self._make_decision(self._build_availability_mask(available), context)

    def select_many(
        self, n: int, *, available: Iterable[Any] | None = None, context: Any = None
    ) -> list[Decision]:
        """Return `n` decisions without updates between them. `context` may be a table of `n` rows."""
        rows = list_context_rows(context, validate_int("n", n, at_least=0, at_most=MAX_PLAYS_PER_CALL))
        with self._lock:
            is_available = self._build_availability_mask(available)
            for row in rows:  # validate all rows before the first decision changes the state
                self._parse_context(row)
            return [self._make_decision(is_available, row) for row in rows]

    def _preview_decision(self, available: Iterable[object] | None, context: object) -> Preview:
        with self._lock:
            is_available = self._build_availability_mask(available)
            _, parsed_context = self._parse_context(context)
            return self._learner.preview_selection(is_available, parsed_context)

    def probabilities(self, *, available: Iterable[Any] | None = None, context: Any = None) -> Array:
        """Return each arm's selection probability in the next `select` with these arguments."""
        return self._preview_decision(available, context).probabilities

    def scores(self, *, available: Iterable[Any] | None = None, context: Any = None) -> Array:
        """Return each arm's score in the next `select` with these arguments."""
        return self._preview_decision(available, context).scores

    # Updates

    def _apply_reward(self, entry: PendingEntry, reward: float) -> None:
        if entry.arm_index == REMOVED_ARM:
            return
        learner = self._learner
        is_binary = reward == 0 or reward == 1
        if not (is_binary and learner.config.binary):
            learner.prepare_for_rewards(reward, reward, is_binary=is_binary)
        learner.set_context(entry.context, update_encoder=False)
        learner.apply_reward(entry.arm_index, reward, entry.propensity)

    def _get_label(self, entry: PendingEntry) -> str | None:
        return None if entry.arm_index == REMOVED_ARM else self.arms[entry.arm_index]

    def update(self, decision: Decision | int, reward: float) -> None:
        """Learn the reward of a pending decision. The reward of a removed arm is discarded.

        Args:
            decision: The `Decision` or its id.
            reward: A finite number.

        Raises:
            InputError: The decision is not pending in this agent, or the reward is invalid.
        """
        reward = validate_reward(reward)
        with self._lock:
            decision_id = decision.id if isinstance(decision, Decision) else decision
            if not isinstance(decision_id, int | np.integer):
                raise InputError(f"decision must be a Decision or its integer id, got {decision!r}.")
            entry = self._pending.get(int(decision_id))
            if entry is None:
                raise InputError(
                    f"Decision {decision_id} is not pending in this agent. It was already updated or"
                    " expired, or was issued by another replica or after this agent's snapshot. Pass its arm"
                    " and reward to observe() if the reward has not been counted."
                )
            if isinstance(decision, Decision) and (label := self._get_label(entry)) not in (
                None,
                decision.arm,
            ):
                raise InputError(f"Decision {decision_id} selected the arm {label!r}, not {decision.arm!r}.")
            self._apply_reward(entry, reward)
            del self._pending[int(decision_id)]

    def list_pending(self, *, min_age: int = 0) -> list[PendingDecision]:
        """Return the decisions without a reward that at least `min_age` plays have followed, oldest first."""
        min_age = validate_int("min_age", min_age, at_least=0)
        with self._lock:
            max_step = self._learner.step - 1 - min_age
            return [
                PendingDecision(
                    id=decision_id, step=entry.step, arm=self._get_label(entry), propensity=entry.propensity
                )
                for decision_id, entry in self._pending.items()
                if entry.step <= max_step
            ]

    def expire_pending(self, *, min_age: int, reward: float | None) -> list[PendingDecision]:
        """Remove and return the decisions that `list_pending(min_age=min_age)` lists.

        Each is updated with `reward`: pass 0 if no reward means no conversion. None discards them without
        learning, which is unbiased only if rewards were lost independently of their value.
        """
        reward = None if reward is None else validate_reward(reward)
        with self._lock:
            expired = self.list_pending(min_age=min_age)
            if reward is not None:
                for decision in expired:
                    self._apply_reward(self._pending[decision.id], reward)
            # Deleted last, so that an invalid reward leaves every decision pending.
            for decision in expired:
                del self._pending[decision.id]
            return expired

    def observe(
        self,
        arm: Any,
        reward: float,
        count: int = 1,
        *,
        sd: float | None = None,
        propensity: float | None = None,
        context: Any = None,
    ) -> None:
        """Learn from plays that the agent did not select.

        Args:
            arm: The arm that was played.
            reward: The total reward. An integer from 0 to `count` is a number of successes, unless the
                agent's rewards are real or `sd` is passed.
            count: The number of plays.
            sd: The sample standard deviation of other rewards, for a strategy that uses variances.
            propensity: The selection probability, for a strategy that uses inverse propensity weights.
            context: The context of the plays, for a contextual strategy.

        Raises:
            InputError: An argument is invalid, or the strategy needs one that is absent.
        """
        observation = validate_observation(reward, count, sd, propensity)
        with self._lock:
            arm_index = self._get_arm_index(arm)
            _, parsed_context = self._parse_context(context)
            apply_observation(self._learner, arm_index, observation, parsed_context)

    @classmethod
    def from_log(
        cls,
        strategy: Strategy,
        log: DataSource,
        *,
        arms: Iterable[Any] | None = None,
        context: str | Iterable[str] = (),
        rng: Seed = None,
        ties: str = "random",
        horizon: int = 0,
        rewards: RewardType = None,
        compiled: bool = True,
        **columns: Unpack[RewardKeywords],
    ) -> Self:
        """Return an agent that has learnt from the rows of a log, in time order.

        Args:
            strategy: Any strategy.
            log: Any source that `analyze` reads.
            arms: By default the arms of the log. Rows of other arms are skipped.
            context: The names of the context columns, for a contextual strategy.
            rng: As in `Agent`.
            ties: As in `Agent`.
            horizon: As in `Agent`.
            rewards: As in `Agent`.
            compiled: As in `Agent`.
            **columns: The column and file options of `analyze`. Among them, `missing="zero"` reads an empty
                reward as 0, and `missing="drop"` skips its row.

        Raises:
            InputError: The log cannot be read, or lacks a column that the strategy needs.
        """
        trials = read_log_trials(strategy, log, add_context(build_single_reward_options(columns), context))
        agent = cls(
            strategy,
            trials.arms if arms is None else arms,
            rng=rng,
            ties=ties,
            horizon=horizon,
            rewards=rewards,
            contexts=trials.context,
            compiled=compiled,
        )
        agent._observe_trials(filter_trials(trials, agent.arms))
        return agent

    def _observe_trials(self, trials: Trials) -> None:
        if trials.trial_counts is None:
            apply_trials(self._learner, trials)
            return
        for row in np.flatnonzero(trials.trial_counts > 0):
            propensity = trials.propensity[row]
            self.observe(
                self.arms[trials.arm[row]],
                trials.reward[row],
                trials.trial_counts[row],
                propensity=propensity if propensity > 0 else None,
                context={name: values[row] for name, values in trials.context.items()},
            )

    # Changes to the set of arms

    def add_arm(self, arm: Any) -> None:
        """Add an arm. It starts without plays, even if an arm of the same name was removed."""
        with self._lock:
            labels = validate_arm_labels((*self.arms, arm))
            self.strategy.check(len(labels), 0, 1)
            self._learner.add_arm()
            self.arms = labels
            self.values = (*self.values, arm)

    def remove_arm(self, arm: Any) -> None:
        """Remove an arm and its statistics. `update` discards the rewards of its pending decisions."""
        with self._lock:
            index = self._get_arm_index(arm)
            if len(self.arms) == 1:
                raise InputError(f"{self.arms[0]!r} is the only arm. Add another before you remove it.")
            self._learner.remove_arm(index)
            self.arms = self.arms[:index] + self.arms[index + 1 :]
            self.values = self.values[:index] + self.values[index + 1 :]
            reindex_after_removal(self._pending, index)

    # Serialization

    def to_json(self) -> str:
        """Return the state, including pending decisions. An arm that is not a number is saved by name."""
        with self._lock:
            document = serialize_agent(self._learner, self.arms, self.values, self._pending)
        return json.dumps(document)

    @classmethod
    def from_json(
        cls, text: str | bytes, *, strategy: Strategy | None = None, rng: Seed = None, compiled: bool = True
    ) -> Self:
        """Return an agent that continues exactly as the saved one would.

        Args:
            text: The result of `to_json`, from this or an earlier release.
            strategy: The saved strategy. Required if its class is user-defined.
            rng: A seed or a NumPy generator, to create a replica with the same state and a new random stream.
            compiled: As in `Agent`.

        Raises:
            InputError: `text` is not a valid saved agent, or was saved with another strategy.
        """
        try:
            document = parse_document(text)
            agent = cls(
                restore_strategy(document, strategy),
                document["arms"],
                ties=document["ties"],
                horizon=document["horizon"],
                rewards=document["rewards"],
                compiled=compiled,
            )
            if len(document["values"]) != len(agent.arms):
                raise ValueError("values and arms differ in length")
            agent.values = tuple(document["values"])
            restore_learner(agent._learner, document)
            agent._pending = restore_pending(document)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(f"text is not a valid saved agent: {error!r}.") from error
        if rng is not None:
            agent._learner.random_key[...] = _derive_random_key(rng)
        return agent

    def __getstate__(self) -> _PickledState:
        return self.to_json(), self.strategy, self.values, self._learner.compiled

    def __setstate__(self, state: _PickledState) -> None:
        text, strategy, values, compiled = state
        restored = Agent.from_json(text, strategy=strategy, compiled=compiled)
        vars(self).update(vars(restored))
        self.values = values

    def __repr__(self) -> str:
        return (
            f"<Agent {self.strategy!r} on {len(self.arms)} arms: {self._learner.step:,} plays,"
            f" {len(self._pending):,} pending>"
        )
