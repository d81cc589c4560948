"""What the checks of `personalise` can find, as data. `messages` has the text of each finding."""

import dataclasses

from banditstats.analysis.checks.findings import Check
from banditstats.stats.propensities import WeightSumMismatch


@dataclasses.dataclass(frozen=True)
class OverlapOk(Check, check="overlap", status="pass"):
    """Every arm has enough effective trials in the validation folds. `arm` has the fewest."""

    arm: str
    effective_size: float


@dataclasses.dataclass(frozen=True)
class LowEffectiveSampleSize(Check, check="overlap", status="fail"):
    """An arm has too few effective trials in the strata that contain all arms."""

    arm: str
    effective_size: float
    min_effective_size: int


class DeterministicAssignment(Check, check="overlap", status="fail"):
    """Every propensity is 1."""


@dataclasses.dataclass(frozen=True)
class ArmWeightMismatch(Check, check="overlap", status="fail"):
    """An arm's inverse propensity weights do not sum to the number of trials."""

    arm: str
    mismatch: WeightSumMismatch


class CovariateBalanceOk(Check, check="context", status="pass"):
    """The weighted arms have the same distribution of every context."""


@dataclasses.dataclass(frozen=True)
class CovariateImbalance(Check, check="context", status="fail"):
    """The weighted arms differ in `columns`."""

    columns: list[str]
    uses_logged_propensities: bool


class RowCountImbalance(Check, check="per", status="fail"):
    """The number of rows per unit differs between arms."""


@dataclasses.dataclass(frozen=True)
class NoRewardLeakage(Check, check="leakage", status="pass"):
    """No context separates the rewards. `confirmed_columns` are in `pre_treatment`, and were not tested."""

    confirmed_columns: list[str]


@dataclasses.dataclass(frozen=True)
class RewardLeakage(Check, check="leakage", status="fail"):
    """Each of `columns` predicts almost exactly which trials have a reward."""

    columns: list[str]
