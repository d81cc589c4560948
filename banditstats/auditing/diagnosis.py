"""Find the departure that explains a mismatch, by fitting alternative hypotheses to a prefix of the log."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from banditstats.auditing.departures import CauseKind, generate_departures, list_clock_offsets
from banditstats.auditing.fit import GoodnessOfFit, fit_hypothesis, try_fit_hypothesis
from banditstats.auditing.history import History
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.auditing.parameter_search import (
    NumericParameter,
    ParameterEstimate,
    compute_loss,
    estimate_parameter,
    find_numeric_parameters,
    replace_parameter,
)
from banditstats.auditing.thresholds import MIN_INFORMATIVE_DECISIONS, SIGNIFICANT_LOG_LIKELIHOOD
from banditstats.errors import InputError

# The row limits apply up to _REFERENCE_ARM_COUNT arms, and shrink in proportion above that.
_REFERENCE_ARM_COUNT = 10
_MAX_ROWS = 50_000
_MAX_QUADRATURE_ROWS = 6_000
_MIN_SEARCH_ROWS = 10_000
_MAX_CLIP_FLOOR = 0.5
_MAX_CONFIRMED_CANDIDATES = 3


class Diagnosis(NamedTuple):
    """A departure from the declared strategy under which the log passes.

    Attributes:
        kind: The kind of departure.
        hypothesis: The declared hypothesis with that departure.
        row_count: The length of the prefix on which it was confirmed.
        arm_count: The number of arms.
        alternative: Another kind of departure that fits about equally well.
    """

    kind: CauseKind
    hypothesis: Hypothesis
    row_count: int
    arm_count: int
    alternative: Diagnosis | None = None

    @property
    def min_clipped_probability(self) -> float:
        """The smallest probability of an arm after clipping at `clip_floor` and renormalising."""
        clip_floor = self.hypothesis.clip_floor
        return clip_floor / (1 + (self.arm_count - 1) * clip_floor)


class _Candidate(NamedTuple):
    kind: CauseKind
    fit: GoodnessOfFit
    complexity_penalty: float = 0.0  # in units of log likelihood

    @classmethod
    def from_estimate(cls, kind: CauseKind, estimate: ParameterEstimate) -> _Candidate:
        return cls(kind=kind, fit=estimate.fit, complexity_penalty=1 + estimate.digit_count)

    def compute_penalized_loss(self, is_random: bool) -> float:
        return self.complexity_penalty + compute_loss(self.fit, is_random)

    def to_diagnosis(self, alternative: Diagnosis | None = None) -> Diagnosis:
        return Diagnosis(
            kind=self.kind,
            hypothesis=self.fit.hypothesis,
            row_count=self.fit.history.row_count,
            arm_count=len(self.fit.history.arms),
            alternative=alternative,
        )


def _scale_row_limit(max_rows: int, history: History) -> int:
    return max_rows * _REFERENCE_ARM_COUNT // max(len(history.arms), _REFERENCE_ARM_COUNT)


def select_search_prefix(fit: GoodnessOfFit) -> History | None:
    """Return enough rows to reject `fit` and to compare alternatives, or None if that is too many."""
    uses_quadrature = fit.hypothesis.strategy.traits.has_probability_formula
    max_rows = _scale_row_limit(_MAX_QUADRATURE_ROWS if uses_quadrature else _MAX_ROWS, fit.history)
    required_rows = fit.rows_until_rejection or 0
    if required_rows > max_rows:
        return None
    return fit.history.take_prefix(min(max(3 * required_rows, _MIN_SEARCH_ROWS), max_rows))


def _fit_parameter_value(
    hypothesis: Hypothesis, history: History, parameter: NumericParameter, value: float
) -> GoodnessOfFit | None:
    try:
        strategy = replace_parameter(hypothesis.strategy, parameter.path, float(value))
    except InputError:
        return None
    return try_fit_hypothesis(dataclasses.replace(hypothesis, strategy=strategy), history)


def _find_constant_candidates(declared: GoodnessOfFit) -> Iterator[_Candidate]:
    """Yield fits of a program that has another value for one parameter, and perhaps the other clock."""
    for clock_offset in list_clock_offsets(declared):
        hypothesis = dataclasses.replace(declared.hypothesis, clock_offset=clock_offset)
        for parameter in find_numeric_parameters(hypothesis.strategy):
            fit_value = functools.partial(_fit_parameter_value, hypothesis, declared.history, parameter)
            if estimate := estimate_parameter(fit_value, parameter.value, declared.model.is_random):
                yield _Candidate.from_estimate("constant", estimate)


def _find_clipping_candidates(declared: GoodnessOfFit) -> Iterator[_Candidate]:
    """Yield fits of a program that clips probabilities at a floor, instead of mixing in uniform choices."""
    strategy = declared.hypothesis.strategy
    if declared.model.choices.is_argmax.any() or strategy.traits.needs_propensities:
        return
    declared_floor = strategy.parameters.get("floor", 0.0)
    fit_without_floor = declared
    if declared_floor:
        hypothesis = dataclasses.replace(
            declared.hypothesis, strategy=replace_parameter(strategy, ["floor"], 0.0)
        )
        fit_without_floor = fit_hypothesis(hypothesis, declared.history)
        yield _Candidate("clipping", fit_without_floor.replace_clip_floor(declared_floor))

    def fit_clip_floor(clip_floor: float) -> GoodnessOfFit | None:
        return fit_without_floor.replace_clip_floor(clip_floor) if 0 < clip_floor <= _MAX_CLIP_FLOOR else None

    if estimate := estimate_parameter(fit_clip_floor, declared_floor, is_random=True):
        yield _Candidate.from_estimate("clipping", estimate)


def _is_supported(fit: GoodnessOfFit) -> bool:
    """Return whether the log passes and could have failed. A hypothesis that allows every arm cannot fail."""
    return fit.passes and (fit.model.is_random or fit.informative_decision_count >= MIN_INFORMATIVE_DECISIONS)


def _find_candidates(hypothesis: Hypothesis, history: History) -> list[_Candidate]:
    """Return the departures from `hypothesis` that `history` supports, the best first."""
    declared = fit_hypothesis(hypothesis, history)
    is_random = declared.model.is_random
    candidates = []
    for departure in generate_departures(declared):
        fit = try_fit_hypothesis(departure.hypothesis, history)
        if fit is None or not _is_supported(fit):
            continue
        if not is_random or departure.kind == "ties":
            return [_Candidate(departure.kind, fit)]
        # One arm is greedy for most of a log, so omitting it resembles omitting the greedy arm.
        omits_fixed_arm = isinstance(fit.hypothesis.unexplored_arm, int)
        candidates.append(
            _Candidate(departure.kind, fit, SIGNIFICANT_LOG_LIKELIHOOD if omits_fixed_arm else 0)
        )
    candidates += _find_constant_candidates(declared)
    candidates += _find_clipping_candidates(declared)
    max_loss = declared.negative_log_likelihood - SIGNIFICANT_LOG_LIKELIHOOD if is_random else math.inf
    supported = [
        candidate
        for candidate in candidates
        if _is_supported(candidate.fit) and candidate.compute_penalized_loss(is_random) <= max_loss
    ]
    return sorted(supported, key=lambda candidate: candidate.compute_penalized_loss(is_random))


def _refit_candidate(candidate: _Candidate, history: History) -> _Candidate:
    if candidate.fit.history.row_count == history.row_count:
        return candidate
    return candidate._replace(fit=fit_hypothesis(candidate.fit.hypothesis, history))


def _confirm_candidates(candidates: list[_Candidate], history: History, is_random: bool) -> Diagnosis | None:
    """Return the best of `candidates` that also passes on `history`, which extends their prefix."""
    refitted = [_refit_candidate(candidate, history) for candidate in candidates[:_MAX_CONFIRMED_CANDIDATES]]
    confirmed = [candidate for candidate in refitted if candidate.fit.passes]
    if not confirmed:
        return None
    best = min(confirmed, key=lambda candidate: candidate.compute_penalized_loss(is_random))
    for candidate in confirmed:
        if candidate.kind == best.kind:
            continue
        if (
            candidate.fit.negative_log_likelihood
            < best.fit.negative_log_likelihood + SIGNIFICANT_LOG_LIKELIHOOD
        ):
            return best.to_diagnosis(alternative=candidate.to_diagnosis())
    return best.to_diagnosis()


def diagnose_mismatch(rejected: GoodnessOfFit) -> Diagnosis | None:
    """Return the simplest departure under which the log passes up to the row limit, if there is one."""
    search_history = select_search_prefix(rejected)
    if search_history is None:
        return None
    hypothesis = rejected.hypothesis
    is_random = rejected.model.is_random
    history = rejected.history.take_prefix(_scale_row_limit(_MAX_ROWS, rejected.history))
    candidates = _find_candidates(hypothesis, search_history)
    diagnosis = _confirm_candidates(candidates, history, is_random)
    if diagnosis or not candidates or hypothesis.strategy.traits.has_probability_formula:
        return diagnosis
    # The later rows rejected every candidate, but may fit a more precise estimate. With quadrature, a second
    # search would be too slow.
    return _confirm_candidates(_find_candidates(hypothesis, history), history, is_random)
