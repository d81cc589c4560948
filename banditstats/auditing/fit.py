"""The tests of a hypothesis against a log: impossible decisions, event counts and importance weighting."""

import dataclasses
from functools import cached_property

import numpy as np

from banditstats.arrays import Array
from banditstats.auditing.choice_model import ChoiceModel
from banditstats.auditing.counts import EventCount, count_events
from banditstats.auditing.history import History
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.auditing.replay import replay_choices
from banditstats.auditing.thresholds import MIN_PROBABILITY, WEIGHTING_ALPHA
from banditstats.errors import InputError

# In multiples of the tolerance. The cap keeps a few decisions from dominating `score_deficit`.
_MAX_SCORE_DEFICIT = 1e6


@dataclasses.dataclass(frozen=True, eq=False)
class GoodnessOfFit:
    """The tests of a `ChoiceModel` against its history.

    Each is computed on first use, since the search for a cause rejects most hypotheses by the first test.
    """

    model: ChoiceModel

    @property
    def hypothesis(self) -> Hypothesis:
        """The hypothesis under test."""
        return self.model.hypothesis

    @property
    def history(self) -> History:
        """The decisions against which it is tested."""
        return self.model.history

    @cached_property
    def is_impossible(self) -> Array:
        """A mask of the decisions whose arm has probability 0, with shape (row,)."""
        model = self.model
        has_zero_probability = model.select_played(model.probabilities) < MIN_PROBABILITY
        return has_zero_probability & ~model.choices.is_monte_carlo & model.is_checked

    @property
    def informative_decision_count(self) -> int:
        """The number of checked decisions at which some arm has probability 0."""
        excludes_arm = (self.model.probabilities < MIN_PROBABILITY).any(axis=0)
        return int((excludes_arm & self.model.is_checked).sum())

    @cached_property
    def counts(self) -> list[EventCount]:
        """The tests of the event counts. The first is the primary test."""
        return count_events(self.model)

    @cached_property
    def failed_counts(self) -> list[EventCount]:
        """The counts that violate their limits, from the largest deviation to the smallest."""
        failed_counts = [count for count in self.counts if not count.test.passes]
        return sorted(failed_counts, key=lambda count: -count.test.max_relative_deviation)

    @cached_property
    def _is_weighting_rejected(self) -> Array:
        """A mask of the rows up to which the log is far more likely without importance weighting.

        Omitting the weights biases the choices in no fixed direction, so the counts have little power against
        it. The mask is empty if the hypothesis has no weights.
        """
        model = self.model
        is_weighted = (
            self.hypothesis.strategy.traits.needs_propensities and self.hypothesis.propensity_source != "none"
        )
        if not (is_weighted and model.is_random):
            return np.zeros(0, bool)
        unweighted_hypothesis = dataclasses.replace(self.hypothesis, propensity_source="none")
        unweighted_model = fit_hypothesis(unweighted_hypothesis, self.history).model
        likelihoods = np.maximum(model.select_played(model.probabilities), MIN_PROBABILITY)
        unweighted_likelihoods = np.maximum(
            model.select_played(unweighted_model.probabilities), MIN_PROBABILITY
        )
        # The probabilities of tied arms and Monte Carlo estimates are too inexact for a likelihood ratio.
        is_exact = model.is_checked & ~model.choices.is_argmax & ~model.choices.is_monte_carlo
        log_ratios = np.log(unweighted_likelihoods / likelihoods) * is_exact
        return np.asarray(log_ratios.cumsum() > -np.log(WEIGHTING_ALPHA))

    @property
    def passes(self) -> bool:
        """Whether no test rejects the hypothesis."""
        return not (self.is_impossible.any() or self.failed_counts or self._is_weighting_rejected.any())

    @cached_property
    def rows_until_rejection(self) -> int | None:
        """The length of the shortest prefix that rejects the hypothesis, or None if it passes."""
        row_counts = [int(count.test.steps[count.test.is_outside_limits][0]) for count in self.failed_counts]
        for is_rejected in (self.is_impossible, self._is_weighting_rejected):
            if is_rejected.any():
                row_counts.append(int(is_rejected.argmax()) + 1)
        return min(row_counts, default=None)

    @cached_property
    def negative_log_likelihood(self) -> float:
        """The negative log likelihood of the played arms, under the inferred tie rule."""
        propensities = self.model.select_played(self.model.propensities)
        return float(-np.log(np.maximum(propensities, MIN_PROBABILITY)).sum())

    @cached_property
    def score_deficit(self) -> float:
        """The total distance of impossible decisions from the largest score. Each contributes at most 1."""
        model = self.model
        with np.errstate(invalid="ignore"):  # two infinite scores give NaN, which fmin turns into 1
            deficits = (model.max_scores - model.select_played(model.choices.scores))[self.is_impossible]
            return float(np.fmin(deficits / (_MAX_SCORE_DEFICIT * self.hypothesis.tolerance), 1).sum())

    def replace_clip_floor(self, clip_floor: float) -> GoodnessOfFit:
        """Return the fit with another `clip_floor`. The replay does not depend on it, and is reused."""
        hypothesis = dataclasses.replace(self.hypothesis, clip_floor=clip_floor)
        return GoodnessOfFit(dataclasses.replace(self.model, hypothesis=hypothesis))


def fit_hypothesis(hypothesis: Hypothesis, history: History) -> GoodnessOfFit:
    """Replay `hypothesis` through `history`, and return its goodness of fit."""
    choices = replay_choices(hypothesis, history)
    return GoodnessOfFit(ChoiceModel(hypothesis=hypothesis, history=history, choices=choices))


def try_fit_hypothesis(hypothesis: Hypothesis, history: History) -> GoodnessOfFit | None:
    """Return the goodness of fit, or None if the strategy cannot run under `hypothesis`."""
    try:
        hypothesis.strategy.check(len(history.arms), 0, 1)
        return fit_hypothesis(hypothesis, history)
    except InputError:
        return None
