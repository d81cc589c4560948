"""The text of a personalisation: its findings, headline, rules and tables."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.errors import format_quoted_list
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.personalisation import findings
from banditstats.offpolicy.personalisation.recommendation import Recommendation
from banditstats.results import TextTable
from banditstats.stats.intervals import Interval
from banditstats.stats.propensities import format_weight_sum_mismatch

_MAX_TABLE_ARMS = 6
_MAX_LISTED_COSTS = 8
_FIXED_MESSAGES: dict[type[Check], str] = {
    findings.DeterministicAssignment: (
        "Every propensity is 1, so no trial could have had another arm. Assign some of the traffic at random."
    ),
    findings.CovariateBalanceOk: (
        "The arms are balanced in every context, as expected of columns that were known before assignment."
    ),
    findings.RowCountImbalance: (
        "Units have more rows in some arms than in others, so a mean over rows would be biased. Pass"
        ' per="unit" to sum the rows of each unit.'
    ),
}


class Objective(NamedTuple):
    """The quantity that the policy optimizes.

    Attributes:
        metric: The reward.
        minimize: Whether lower is better.
        costs: By arm, per trial.
        trial_noun: What a gain or a cost is counted per.
    """

    metric: MetricFormat
    minimize: bool
    costs: Mapping[str, float]
    trial_noun: Literal["trial", "unit"]

    @property
    def label(self) -> str:
        """The name of the reward, which says so if it is net of costs."""
        return f"{self.metric.name} after costs" if self.costs else self.metric.name

    @property
    def gain_unit(self) -> str:
        """The words that follow the number of a gain."""
        return "points" if self.metric.is_binary else f"a {self.trial_noun}"

    def format_gain(self, gain: Interval) -> tuple[str, str]:
        """Return a gain and its interval, with signs."""
        return fmt.format_estimate(*gain, is_rate=self.metric.is_binary, is_difference=True)


@functools.singledispatch
def format_finding(finding: Check) -> str:
    """Return the message of a finding of `personalise`, or of one that it shares with `analyze`."""
    return _FIXED_MESSAGES.get(type(finding)) or format_check(finding)


@format_finding.register
def _format_overlap_ok(finding: findings.OverlapOk) -> str:
    return (
        f"The arms ran at the same times. The rarest, {fmt.format_arm(finding.arm)}, has"
        f" {finding.effective_size:,.0f} effective trials."
    )


@format_finding.register
def _format_low_effective_sample_size(finding: findings.LowEffectiveSampleSize) -> str:
    return (
        f"Too few trials of {fmt.format_arm(finding.arm)} ran at the same time as all other arms: the"
        f" effective sample size is {finding.effective_size:,.0f}, and the minimum is"
        f" {finding.min_effective_size}. Log more traffic with a floor for every arm, or exclude that arm"
        " with labels."
    )


@format_finding.register
def _format_arm_weight_mismatch(finding: findings.ArmWeightMismatch) -> str:
    return (
        f"{format_weight_sum_mismatch(finding.mismatch, finding.arm)} Excluding rows or arms has the same"
        " effect. Log a randomized strategy with a floor. If the propensities depend on time alone, pass"
        " propensity=False."
    )


@format_finding.register
def _format_covariate_imbalance(finding: findings.CovariateImbalance) -> str:
    cause = "it influenced the assignment"
    if finding.uses_logged_propensities:
        cause = "an arm had probability 0 for some of its values"
    return (
        f"The arms differ in {format_quoted_list(finding.columns)}. Either that was recorded after"
        f" assignment, and must be removed from context, or {cause}, and the log needs random assignments"
        " with their propensities."
    )


@format_finding.register
def _format_reward_leakage(finding: findings.RewardLeakage) -> str:
    return (
        f"The context {format_quoted_list(finding.columns)} predicts almost exactly which trials have a"
        " reward, as a column recorded after assignment does. Such a column shows a false gain, so remove it"
        " from context. If it was recorded before assignment, name it with pre_treatment (--pre-treatment)."
    )


@format_finding.register
def _format_no_reward_leakage(finding: findings.NoRewardLeakage) -> str:
    if not finding.confirmed_columns:
        return "No context predicts the reward almost exactly."
    return (
        f"pre_treatment confirms that {format_quoted_list(finding.confirmed_columns)} came before assignment."
        " No other context predicts the reward almost exactly."
    )


def format_failure_headline(failures: Sequence[Check]) -> str:
    """Return the headline of a personalisation that failed a check."""
    return " ".join(["This log cannot say whether personalising pays.", *map(format_finding, failures)])


def format_gain_headline(recommendation: Recommendation, objective: Objective) -> str:
    """Return the gain of a personalised policy, and the condition on which it holds."""
    gain, limits = objective.format_gain(recommendation.gain)
    verb = "lowers" if objective.minimize else "raises"
    return (
        f"Personalising pays: it {verb} {objective.label} by {gain.lstrip('+')} {objective.gain_unit}"
        f" ({objective.metric.interval_label} {limits.replace('+', '')}) against the best single arm,"
        f" {recommendation.best_arm}. This holds only if you knew"
        f" {fmt.format_list(recommendation.used_contexts)} before each arm was chosen."
    )


def format_single_arm_headline(
    recommendation: Recommendation, objective: Objective, context_names: Sequence[str]
) -> str:
    """Return the best single arm, and the largest gain that the log does not rule out."""
    text = (
        f"Use one arm for everyone: {fmt.format_arm(recommendation.best_arm)} did best on {objective.label}."
        f" No rule on {fmt.format_list(context_names)} clearly beat every single arm."
    )
    max_gain = float(recommendation.gain.high)
    if max_gain > 0:
        number = fmt.format_number(max_gain, digits=2, percent=objective.metric.is_binary).rstrip("%")
        text += f" A gain of up to {number} {objective.gain_unit} could have gone unseen."
    return text


def list_rule_sentences(recommendation: Recommendation, objective: Objective) -> list[str]:
    """Return an instruction for each segment."""
    return [
        f"If {segment.rule}, give {fmt.format_arm(segment.arm)}"
        f" ({fmt.format_proportion(segment.proportion)} of {objective.trial_noun}s)."
        for segment in recommendation.segments
    ]


def build_rule_table(recommendation: Recommendation, objective: Objective) -> TextTable:
    """Return each segment's rule, arm and size."""
    return TextTable(
        title="Who gets which arm",
        header=["Who", "Gets", f"Share of {objective.trial_noun}s"],
        rows=[
            [segment.rule, segment.arm, fmt.format_proportion(segment.proportion)]
            for segment in recommendation.segments
        ],
        text_columns=(0, 1),
    )


def build_comparison_table(recommendation: Recommendation, objective: Objective) -> TextTable:
    """Return the gain over each single arm, starting with the best arm."""
    arms = recommendation.ranked_arms
    metric = objective.metric
    gains, lows, highs = zip(*(recommendation.gains_by_arm[arm] for arm in arms), strict=True)
    estimates = fmt.format_estimates(gains, lows, highs, is_rate=metric.is_binary, is_difference=True)
    return TextTable(
        title="Against each single arm",
        header=["Everyone gets", "Gain in points" if metric.is_binary else "Gain", metric.interval_label],
        rows=[[arm, *estimate] for arm, estimate in zip(arms, estimates, strict=True)],
    )


def build_segment_table(recommendation: Recommendation, objective: Objective) -> TextTable:
    """Return each segment's mean reward under the arms that the policy uses, and then the best other arms."""
    used_arms = {segment.arm for segment in recommendation.segments}
    arms = sorted(recommendation.ranked_arms, key=lambda arm: arm not in used_arms)[:_MAX_TABLE_ARMS]
    note = "Whether the leading arm is clearly the best is a question for the analyze command."
    if recommendation.is_personalised:
        note = (
            "The groups were chosen on these rows, which overstates their differences. Plan with the gain"
            " above."
        )
    return TextTable(
        title=f"Average {objective.label}, by arm",
        header=["Who", *arms],
        rows=[
            [segment.rule, *(objective.metric.format_mean(segment.mean_rewards[arm]) for arm in arms)]
            for segment in recommendation.segments
        ],
        note=note,
    )


def list_remarks(checks: Sequence[Check], objective: Objective) -> list[str]:
    """Return the costs, if there are any, and the warnings."""
    remarks = []
    if objective.costs:
        costs = (
            f"{fmt.format_number(cost, digits=6)} for {fmt.format_arm(arm)}"
            for arm, cost in objective.costs.items()
        )
        remarks.append(
            f"Each {objective.trial_noun} costs {fmt.format_list(costs, _MAX_LISTED_COSTS)}, in units of"
            f" {objective.metric.name}."
        )
    remarks += [
        f"Warn ({check.check}): {format_finding(check)}" for check in checks if check.status == "warn"
    ]
    return remarks
