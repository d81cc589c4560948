"""What the checks of `evaluate` can find, as data. `messages` has the text of each finding."""

import dataclasses
from typing import NamedTuple

from banditstats.analysis.checks.findings import Check
from banditstats.stats.propensities import WeightSumMismatch


class WeightSummary(NamedTuple):
    """How uneven the importance weights are."""

    effective_sample_size: float
    trial_count: float
    max_weight: float


@dataclasses.dataclass(frozen=True)
class OverlapOk(Check, check="overlap", status="pass"):
    """The log supports an estimate of the target policy."""

    weights: WeightSummary


@dataclasses.dataclass(frozen=True)
class LowEffectiveSampleSize(Check, check="overlap", status="fail"):
    """A few rows have most of the weight."""

    weights: WeightSummary


@dataclasses.dataclass(frozen=True)
class PositivityViolation(Check, check="overlap", status="fail"):
    """The target policy plays arms that have no trials in the log."""

    unplayed_arms: list[str]
    played_arms: list[str]


@dataclasses.dataclass(frozen=True)
class PolicyWeightMismatch(Check, check="overlap", status="fail"):
    """The importance weights do not sum to the number of trials."""

    mismatch: WeightSumMismatch


@dataclasses.dataclass(frozen=True)
class ContextModelOk(Check, check="context", status="pass"):
    """The reward model removes the proportion `variance_reduction` of the doubly robust variance."""

    columns: tuple[str, ...]
    variance_reduction: float


@dataclasses.dataclass(frozen=True)
class ContextModelShift(Check, check="context", status="fail"):
    """The reward model shifts the estimate by more than sampling error explains."""

    columns: tuple[str, ...]
