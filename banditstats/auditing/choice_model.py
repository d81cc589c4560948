"""Choice probabilities from replayed scores, allowing for rounding and for an unknown tie rule."""

import dataclasses
from functools import cached_property
from typing import Literal

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.auditing.history import History
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.auditing.replay import ReplayedChoices
from banditstats.auditing.thresholds import SIGNIFICANT_LOG_LIKELIHOOD
from banditstats.strategies.records import FORCED_SCORE_THRESHOLD

type TieRule = Literal["random", "first", "last"]

_TIE_RULES: tuple[TieRule, ...] = ("random", "first", "last")
_RELATIVE_SCORE_TOLERANCE = 1e-13
# The assumed probability that rounding resolves a tie against the program's tie rule.
_TIE_ERROR_PROBABILITY = 1e-4


def keep_first_arm(mask: Array) -> Array:
    """Return `mask`, of shape (arm, row), with only the first true arm of each row."""
    result = mask.copy()
    has_earlier_arm = mask[0].copy()
    for arm_mask in result[1:]:
        arm_mask &= ~has_earlier_arm
        has_earlier_arm |= arm_mask
    return result


def _apply_tie_rule(is_tied: Array, rule: TieRule) -> Array:
    """Return a mask of the tied arms that `rule` may play."""
    match rule:
        case "random":
            return is_tied
        case "first":
            return keep_first_arm(is_tied)
        case "last":
            return keep_first_arm(is_tied[::-1])[::-1]


@dataclasses.dataclass(frozen=True, eq=False)
class ChoiceModel:
    """The distribution of each decision under a hypothesis. Arrays have shape (arm, row) unless stated."""

    hypothesis: Hypothesis
    history: History
    choices: ReplayedChoices

    def select_played(self, values: Array) -> Array:
        """Return the played arm's entry of `values` in each row, with shape (row,)."""
        return np.asarray(np.take_along_axis(values, self.history.trials.arm[None], axis=0)[0])

    @cached_property
    def is_random(self) -> bool:
        """Whether any decision is random, apart from its tie rule."""
        return bool(self.choices.exploration_rate.any() or not self.choices.is_argmax.all())

    @cached_property
    def is_checked(self) -> Array:
        """A mask of the decisions after the warm-up, with shape (row,)."""
        return np.asarray(self.history.step_indices >= self.hypothesis.warmup)

    @cached_property
    def is_played(self) -> Array:
        """A mask of the arm that each decision played."""
        return np.asarray(self.history.trials.arm == np.arange(len(self.history.arms))[:, None])

    @cached_property
    def max_scores(self) -> Array:
        """The largest score of each decision, with shape (row,)."""
        return np.asarray(self.choices.scores.max(axis=0))

    @cached_property
    def has_max_score(self) -> Array:
        """A mask of the arms that have exactly the largest score. It is false in rows that are not argmax."""
        choices = self.choices
        return np.asarray((choices.scores == self.max_scores) & choices.is_available & choices.is_argmax)

    @cached_property
    def is_greedy(self) -> Array:
        """A mask of the arms that may be played as the argmax, since another program rounds differently."""
        choices = self.choices
        with np.errstate(invalid="ignore"):  # an infinite score gives NaN
            rounding_error = _RELATIVE_SCORE_TOLERANCE * np.abs(self.max_scores)
            min_scores = np.minimum(
                self.max_scores - self.hypothesis.tolerance - rounding_error, FORCED_SCORE_THRESHOLD
            )
            is_within_tolerance = choices.scores >= np.nan_to_num(min_scores, nan=FORCED_SCORE_THRESHOLD)
        is_near_max = self.has_max_score | (is_within_tolerance & choices.is_available & choices.is_argmax)
        if self.hypothesis.ties == "first":
            return np.asarray(keep_first_arm(is_near_max) | keep_first_arm(self.has_max_score))
        return np.asarray(is_near_max)

    @cached_property
    def _exploration_probabilities(self) -> Array:
        """Each arm's probability of being drawn by uniform exploration."""
        is_explored = self.choices.is_available.copy()
        unexplored_arm = self.hypothesis.unexplored_arm
        if unexplored_arm == "greedy":
            is_explored &= ~keep_first_arm(self.has_max_score)
        elif unexplored_arm is not None:
            is_explored[unexplored_arm] = False
        return is_explored * safe_divide(self.choices.exploration_rate, is_explored.sum(axis=0), 0)

    def _compute_probabilities(self, is_greedy: Array) -> Array:
        """Return the probabilities if the arms in `is_greedy` share the argmax's probability evenly."""
        choices = self.choices
        if self.hypothesis.clip_floor:
            clipped = np.maximum(choices.probabilities, self.hypothesis.clip_floor * choices.is_available)
            return np.asarray(clipped / clipped.sum(axis=0))
        if not choices.is_argmax.any() and self.hypothesis.unexplored_arm is None:
            return choices.probabilities
        uniform_part = choices.is_available * (choices.exploration_rate / choices.is_available.sum(axis=0))
        sampled_part = np.maximum(choices.probabilities - uniform_part, 0)
        greedy_part = is_greedy * safe_divide(1 - choices.exploration_rate, is_greedy.sum(axis=0), 0)
        exploitation_part = np.where(choices.is_argmax, greedy_part, sampled_part)
        return np.asarray(self._exploration_probabilities + exploitation_part)

    @cached_property
    def probabilities(self) -> Array:
        """The probabilities that the tests use. They are positive for each arm that some tie rule allows."""
        return self._compute_probabilities(self.is_greedy)

    @cached_property
    def tie_rule(self) -> TieRule | None:
        """The tie rule with the largest likelihood, or None if the log has too few ties to identify it."""
        exploration_rate = self.choices.exploration_rate
        has_tie = self.has_max_score.sum(axis=0) > 1
        rows = np.flatnonzero(has_tie & self.is_checked & (exploration_rate < 1))
        is_tied = self.has_max_score[:, rows]
        is_played = self.is_played[:, rows]
        exploration_part = (self._exploration_probabilities[:, rows] * is_played).sum(axis=0)

        def compute_log_likelihood(rule: TieRule) -> float:
            is_candidate = _apply_tie_rule(is_tied, rule)
            tie_break_probability = (is_candidate & is_played).sum(axis=0) / is_candidate.sum(axis=0)
            greedy_part = (1 - exploration_rate[rows]) * tie_break_probability
            return float(np.log(exploration_part + greedy_part + _TIE_ERROR_PROBABILITY).sum())

        log_likelihoods = {rule: compute_log_likelihood(rule) for rule in _TIE_RULES}
        *_, runner_up, best_rule = sorted(_TIE_RULES, key=log_likelihoods.__getitem__)
        is_identified = log_likelihoods[best_rule] > log_likelihoods[runner_up] + SIGNIFICANT_LOG_LIKELIHOOD
        return best_rule if is_identified else None

    @cached_property
    def propensities(self) -> Array:
        """The probabilities under the inferred tie rule. In the warm-up, the played arm has probability 1."""
        is_greedy = _apply_tie_rule(self.has_max_score, self.tie_rule or "random")
        # If rounding made another arm the program's argmax, that arm was certain to be played.
        is_decided_by_rounding = self.select_played(self.is_greedy & ~is_greedy)
        is_decided_by_rounding &= self.choices.exploration_rate == 0
        probabilities = self._compute_probabilities(
            np.where(is_decided_by_rounding, self.is_played, is_greedy)
        )
        if self.hypothesis.warmup:
            return np.where(self.is_checked, probabilities, self.is_played)
        return probabilities
