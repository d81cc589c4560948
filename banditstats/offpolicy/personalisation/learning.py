"""The steps of `personalise` after the log is read: bin, weight, learn, check and recommend."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.screening.column_report import ColumnReport, merge_checks
from banditstats.arrays import Array
from banditstats.data.names import normalize_name
from banditstats.data.trials import Trials
from banditstats.errors import InputError, compute_alpha, validate_choice
from banditstats.offpolicy.checks import list_failures
from banditstats.offpolicy.logging_policy import has_informative_propensities
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.personalisation.balance import check_balance, check_overlap
from banditstats.offpolicy.personalisation.context_checks import check_reward_leakage, reject_identifiers
from banditstats.offpolicy.personalisation.messages import Objective
from banditstats.offpolicy.personalisation.recommendation import recommend_policy
from banditstats.offpolicy.personalisation.result import Personalisation
from banditstats.offpolicy.personalisation.sample import build_weighted_sample
from banditstats.offpolicy.personalisation.speed import check_speed
from banditstats.stats.binning import Binning, fit_binning
from banditstats.stats.policy_gain import fit_and_validate_tree

_MAX_PAIR_SUMS = 12_000_000  # arms × (bins of all contexts)², which the tree search holds in memory


@dataclasses.dataclass(frozen=True)
class LearningOptions:
    """The statistical arguments of `personalise`. `costs` is its `cost`, and `seed` is its `rng`."""

    costs: Mapping[str, float]
    minimize: bool | None = None
    per: str | None = None
    confidence_level: float = 0.95
    seed: int = 0
    pre_treatment: Sequence[str] = ()

    def __post_init__(self) -> None:
        compute_alpha(self.confidence_level)  # validates it before the log is read
        if self.per is not None:
            validate_choice("per", self.per, ("row", "unit"))
        if not isinstance(self.minimize, bool | None):
            raise InputError(f"minimize must be True or False, got {self.minimize!r}.")


def _bin_contexts(trials: Trials) -> tuple[Sequence[Binning], Array]:
    """Return each context's binning, and the rows' bins with shape (context, row)."""
    binnings, bins = zip(*(fit_binning(name, values) for name, values in trials.context.items()), strict=True)
    reject_identifiers(binnings, trials.context.values(), trials.unit)
    bin_count = sum(len(binning) for binning in binnings)
    max_bin_count = int((_MAX_PAIR_SUMS / len(trials.arms)) ** 0.5)
    if bin_count > max_bin_count:
        raise InputError(
            f"These contexts make {bin_count:,} bins, and with {len(trials.arms):,} arms the limit is"
            f" {max_bin_count:,}. Use fewer columns, or exclude arms with labels."
        )
    return binnings, np.array(bins)


def _resolve_pre_treatment(names: Iterable[str], context_names: Sequence[str]) -> list[str]:
    """Return the log's spelling of each name in `pre_treatment`."""
    names_by_key = {normalize_name(name): name for name in context_names}
    spellings = (
        name if name in context_names else names_by_key.get(normalize_name(name), name) for name in names
    )
    return [validate_choice("context in pre_treatment:", name, context_names) for name in spellings]


def learn_personalisation(
    trials: Trials, reward_column: str, options: LearningOptions, log_findings: Sequence[Check] = ()
) -> Personalisation:
    """Return the result of `personalise` for trials in memory, with empty settings and column report.

    Args:
        trials: The rows. Only their contexts may have missing values.
        reward_column: The name of the reward, for messages.
        options: The arguments of the call.
        log_findings: The checks that ran while the log was read.
    """
    arms = trials.arms
    for arm in options.costs:
        validate_choice("arm in cost:", arm, arms)
    binnings, bins = _bin_contexts(trials)
    confirmed_columns = _resolve_pre_treatment(options.pre_treatment, list(trials.context))
    minimize = bool(options.minimize)
    is_per_unit = options.per == "unit" and trials.unit is not None
    uses_propensities = has_informative_propensities(trials.arm, trials.propensity)
    sample = build_weighted_sample(
        trials._replace(reward=-trials.reward) if minimize else trials,
        bins,
        uses_propensities=uses_propensities,
        is_per_unit=is_per_unit,
        rng=np.random.default_rng(options.seed),
    )
    del bins  # the sample has its own copy

    findings = [*log_findings, check_overlap(sample, arms, uses_propensities=uses_propensities)]
    recommendation = None
    if not list_failures(findings):
        costs = np.array([options.costs.get(arm, 0.0) for arm in arms])
        validated = fit_and_validate_tree(sample, binnings, costs, compute_alpha(options.confidence_level))
        findings += check_balance(sample, arms, binnings, validated.tree, uses_propensities=uses_propensities)
        findings.append(check_reward_leakage(sample, binnings, confirmed_columns))
        if not list_failures(findings):
            recommendation = recommend_policy(validated, sample, arms, binnings, minimize=minimize)
            if failures := check_speed(
                trials, binnings, recommendation, uses_propensities=uses_propensities, minimize=minimize
            ):
                findings = merge_checks(findings, failures)
                recommendation = None

    # A unit's sum of binary rewards can exceed 1, and is then no longer a rate.
    is_binary = bool(np.isin(trials.reward, (0, 1)).all() and np.abs(sample.rewards).max() <= 1)
    return Personalisation(
        recommendation=recommendation,
        arms=arms,
        binnings=binnings,
        findings=findings,
        column_report=ColumnReport(),
        n=int(sample.row_counts.sum()),
        objective=Objective(
            metric=MetricFormat(reward_column, is_binary, options.confidence_level),
            minimize=minimize,
            costs=options.costs,
            trial_noun="unit" if is_per_unit else "trial",
        ),
        origin=trials.report.provenance,
        settings={},
    )
