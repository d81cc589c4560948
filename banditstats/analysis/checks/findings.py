"""What a health check can find, as data. `messages` has the text of each finding."""

import dataclasses
from typing import ClassVar, Literal, NamedTuple

from banditstats.analysis.comparison import Contrast
from banditstats.stats.propensities import WeightSumMismatch

Status = Literal["pass", "warn", "fail", "skip"]
ExpectedSplit = Literal["even", "declared", "propensities"]


@dataclasses.dataclass(frozen=True)
class Check:
    """The result of a health check. Each subclass is one possible finding, with its check and status.

    Attributes:
        check: The name of the check.
        status: Its result.
        blocks_decision: Whether the first metric must not decide until more time has passed.
        is_in_recommendation: Whether the recommendation states the finding.
        reports_exclusions: Whether it counts units or rows that were left out, and so is shown if it passes.
    """

    check: ClassVar[str]
    status: ClassVar[Status]
    blocks_decision: ClassVar[bool] = False
    is_in_recommendation: ClassVar[bool] = False
    reports_exclusions: ClassVar[bool] = False

    def __init_subclass__(cls, check: str, status: Status) -> None:
        cls.check = check
        cls.status = status


@dataclasses.dataclass(frozen=True)
class SampleRatioOk(Check, check="split", status="pass"):
    """The arms' trial counts fit the expected split."""

    expected_split: ExpectedSplit
    pvalue: float


@dataclasses.dataclass(frozen=True)
class SampleRatioMismatch(Check, check="split", status="fail"):
    """The trial counts contradict the expected split, most of all in `arm`."""

    expected_split: ExpectedSplit
    pvalue: float
    arm: str
    observed_count: float
    expected_count: float


class SampleRatioUntested(Check, check="split", status="pass"):
    """The split was declared as fixed, without its weights."""


class AdaptiveAllocation(Check, check="split", status="pass"):
    """The allocation changes over time, as under a ramp or a bandit."""


class SplitByBlock(Check, check="split", status="pass"):
    """The arms' proportions differ between the blocks within which they are compared."""


@dataclasses.dataclass(frozen=True)
class BlocksComparable(Check, check="strata", status="pass"):
    """Every block of the `columns` in `strata` has several arms."""

    columns: list[str]
    block_count: int


@dataclasses.dataclass(frozen=True)
class SingleArmBlocks(Check, check="strata", status="warn"):
    """Some blocks have one arm, so their trials are not compared. `examples` are the largest."""

    columns: list[str]
    block_count: int
    single_arm_count: int
    examples: list[str]
    excluded_trials: float
    total_trials: float


@dataclasses.dataclass(frozen=True)
class NoComparableBlock(Check, check="strata", status="fail"):
    """Every block has one arm."""

    columns: list[str]


class UnplannedAllocationChange(Check, check="split", status="warn"):
    """The totals fit a declared split, but the allocation or the propensities change."""


class PropensitiesOk(Check, check="split", status="pass"):
    """Each arm's inverse propensity weights sum to the number of trials."""


@dataclasses.dataclass(frozen=True)
class PropensityMismatch(Check, check="split", status="fail"):
    """An arm's inverse propensity weights do not sum to the number of trials."""

    arm: str
    mismatch: WeightSumMismatch


@dataclasses.dataclass(frozen=True)
class UnevenSteadySplit(Check, check="split", status="warn"):
    """The split is uneven and undeclared, but constant over time."""

    min_count: float
    max_count: float
    is_by_unit: bool


@dataclasses.dataclass(frozen=True)
class UnexplainedSplit(Check, check="split", status="fail"):
    """The split is uneven and undeclared, and either has no times or is nearly even."""

    min_count: float
    max_count: float
    is_by_unit: bool
    has_time: bool


@dataclasses.dataclass(frozen=True)
class SegmentRatioMismatch(Check, check="segments", status="warn"):
    """Under a fixed allocation, the split in `segment` differs most from that of the whole."""

    segment: str
    counts: dict[str, float]
    other_segment_count: int


class DriftUntested(Check, check="drift", status="skip"):
    """The log has no times."""


@dataclasses.dataclass(frozen=True)
class NoDrift(Check, check="drift", status="pass"):
    """The base rate shows no significant change."""

    metric: str


@dataclasses.dataclass(frozen=True)
class Drift(Check, check="drift", status="warn"):
    """The base rate changed over time."""

    metric: str
    is_corrected: bool


@dataclasses.dataclass(frozen=True)
class Overdispersion(Check, check="scatter", status="warn"):
    """Trials are correlated, so the periods' differences vary by more than sampling error."""

    contrast: Contrast
    widening: float


@dataclasses.dataclass(frozen=True)
class ChangingEffect(Check, check="effect", status="warn"):
    """The difference has a trend, or changed while the allocation did."""

    contrast: Contrast
    trend: Literal["fades", "grows", "changes"]


class ConstantEffect(Check, check="effect", status="pass"):
    """The difference has no trend beyond what drift in the base rate would give."""


@dataclasses.dataclass(frozen=True)
class NoCrossover(Check, check="units", status="pass"):
    """Each unit was in one arm."""

    column: str
    unit_count: int
    has_repeated_units: bool


@dataclasses.dataclass(frozen=True)
class Crossover(Check, check="units", status="warn"):
    """Some units were in several arms."""

    column: str
    unit_count: int
    crossover_count: int


class ExcessiveCrossover(Crossover, check="units", status="fail"):
    """Too many units were in several arms for the declared split."""


@dataclasses.dataclass(frozen=True)
class AmbiguousDenominator(Check, check="per", status="fail"):
    """The mean per row and the sum per unit lead to different conclusions."""

    rows_per_unit: tuple[float, float]  # in the two arms of the contrasts
    per_row: Contrast
    per_unit: Contrast


@dataclasses.dataclass(frozen=True)
class AmbiguousDirection(Check, check="direction", status="fail"):
    """The decision depends on metrics that are named like costs, and whose direction was not stated."""

    contrasts: list[Contrast]


@dataclasses.dataclass(frozen=True)
class DifferentialAttrition(Check, check="missing", status="fail"):
    """Rewards are missing more often in some arms, by enough to change the decision."""

    metric: str
    missing_rates: dict[str, float]  # of the two arms whose comparison is in doubt


@dataclasses.dataclass(frozen=True)
class CovariatesBalanced(Check, check="covariates", status="pass"):
    """No covariate differs significantly between the arms."""

    columns: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class UnbalancedCovariate(Check, check="covariates", status="fail"):
    """A covariate differs between arms, so it was probably measured after assignment."""

    column: str
    arm: str
    control: str


class NoDuplicates(Check, check="repeats", status="pass"):
    """No rows seem to be logged twice."""


@dataclasses.dataclass(frozen=True)
class Duplicates(Check, check="repeats", status="warn"):
    """Some rows are equal in every column."""

    row_count: float
    is_estimate: bool
    arm: str | None  # if one arm has significantly more than its proportion of them


@dataclasses.dataclass(frozen=True)
class NoMissingData(Check, check="missing", status="pass"):
    """Every row is analysed, apart from blank rows and those that the user excluded."""

    blank_rows: int
    imputed_zeros: int = 0
    excluded_rows: int = 0  # by `labels`


class MissingRewards(NamedTuple):
    """The rows without a value in one reward column."""

    column: str
    row_count: int
    differs_by_arm: bool = False


@dataclasses.dataclass(frozen=True)
class MissingData(Check, check="missing", status="warn"):
    """Some rows or files were left out."""

    blank_rows: int
    rows_without_arm: int
    missing_rewards: list[MissingRewards]
    rows_without_time: int = 0
    rows_without_propensity: int = 0
    unused_files: tuple[str, ...] = ()
    excluded_rows: int = 0


class NoOutliers(Check, check="outliers", status="pass"):
    """No single value dominates an arm's variance."""


@dataclasses.dataclass(frozen=True)
class Outlier(Check, check="outliers", status="warn"):
    """One value dominates an arm's variance."""

    metric: str
    arm: str
    value: float
    variance_proportion: float
    mean: float
    mean_without: float


@dataclasses.dataclass(frozen=True)
class EnoughEvents(Check, check="events", status="pass"):
    """Every arm has enough events for the normal approximation."""

    is_binary: bool


@dataclasses.dataclass(frozen=True)
class FewEvents(Check, check="events", status="warn"):
    """Some arms have too few events for the normal approximation."""

    metric: str
    is_binary: bool
    arms: list[str]
    arm_count: int
