"""The health checks, in words. Each message gives the finding and, unless the check passes, what to do."""

import functools
from collections.abc import Callable, Sequence

from banditstats import formatting as fmt
from banditstats.analysis.checks import findings
from banditstats.analysis.messages.contrast import format_change, format_clause, format_subject
from banditstats.results import Columns
from banditstats.stats.propensities import format_weight_sum_mismatch

_EXPECTED_SPLITS: dict[findings.ExpectedSplit, str] = {
    "even": "an even split",
    "declared": "the planned split",
    "propensities": "the logged propensities",
}
_FIXED_MESSAGES: dict[type[findings.Check], str] = {
    findings.SampleRatioUntested: "The split was declared as fixed without its shares, so it was not tested.",
    findings.AdaptiveAllocation: (
        "Traffic shares change over time, as under a ramp or a bandit. The method allows for that."
    ),
    findings.UnplannedAllocationChange: (
        "The split should be fixed, but the shares or the propensities vary. The method allows for"
        " that. If no ramp or bandit was meant, find out why."
    ),
    findings.SplitByBlock: "Traffic shares differ between strata. The method allows for that.",
    findings.PropensitiesOk: "Traffic is in line with the logged propensities.",
    findings.DriftUntested: "Drift could not be checked, for lack of times.",
    findings.ConstantEffect: "No sign that the effect fades or grows.",
    findings.NoDuplicates: "No sign of rows that were logged twice.",
    findings.NoOutliers: "No single value carries the result.",
}
_MAX_LISTED_ITEMS = 50


@functools.singledispatch
def format_check(check: findings.Check) -> str:
    """Return the message of a finding."""
    return _FIXED_MESSAGES[type(check)]


@functools.singledispatch
def summarize_check(check: findings.Check) -> str:
    """Return the part of a finding's message that a verdict or a recommendation states."""
    return format_check(check)


def _format_pvalue(pvalue: float) -> str:
    text = fmt.format_pvalue(pvalue)
    return f"p {text}" if text.startswith(("<", ">")) else f"p = {text}"


def _format_count_range(check: findings.UnevenSteadySplit | findings.UnexplainedSplit) -> str:
    noun = "units" if check.is_by_unit else "trials"
    return f"Arms have from {check.min_count:,.0f} to {check.max_count:,.0f} {noun}"


@format_check.register
def _format_sample_ratio_ok(check: findings.SampleRatioOk) -> str:
    return f"Traffic matches {_EXPECTED_SPLITS[check.expected_split]} ({_format_pvalue(check.pvalue)})."


@format_check.register
def _format_sample_ratio_mismatch(check: findings.SampleRatioMismatch) -> str:
    return (
        f"Traffic does not match {_EXPECTED_SPLITS[check.expected_split]} (sample ratio mismatch,"
        f" {_format_pvalue(check.pvalue)}): {fmt.format_arm(check.arm)} has {check.observed_count:,.0f} where"
        f" {check.expected_count:,.0f} were expected. Find the fault in assignment or logging before you use"
        " this result."
    )


@format_check.register
def _format_blocks_comparable(check: findings.BlocksComparable) -> str:
    return (
        f"Arms are compared within each of the {check.block_count:,} strata of"
        f" {fmt.format_list(check.columns)}."
    )


@format_check.register
def _format_single_arm_blocks(check: findings.SingleArmBlocks) -> str:
    examples = fmt.format_list(check.examples)
    qualifier = "such as " if check.single_arm_count > len(check.examples) else ""
    verb = "has" if check.single_arm_count == 1 else "have"
    return (
        f"Of the {check.block_count:,} strata of {fmt.format_list(check.columns)}, {check.single_arm_count:,}"
        f" ({qualifier}{examples}) {verb} only one arm. That leaves {check.excluded_trials:,.0f} of"
        f" {check.total_trials:,.0f} trials out of the comparison, which says nothing about them."
    )


@format_check.register
def _format_no_comparable_block(check: findings.NoComparableBlock) -> str:
    return (
        f"Every stratum of {fmt.format_list(check.columns)} has only one arm, so there is nothing to compare"
        " within it. If whole groups were assigned to arms, name their column with unit, not strata."
    )


@format_check.register
def _format_propensity_mismatch(check: findings.PropensityMismatch) -> str:
    return (
        f"{format_weight_sum_mismatch(check.mismatch, check.arm)} Correct them, or analyse only the rows in"
        " which every arm had a positive probability."
    )


@format_check.register
def _format_uneven_steady_split(check: findings.UnevenSteadySplit) -> str:
    return (
        f"{_format_count_range(check)}, in shares that are steady over time. If that was planned, declare it"
        " with split to have it tested."
    )


@format_check.register
def _format_unexplained_split(check: findings.UnexplainedSplit) -> str:
    if check.has_time:
        return (
            f"{_format_count_range(check)}: too uneven for chance, yet so close to even that rows were"
            " probably lost. Find the fault or, if that split was planned, declare it with split."
        )
    return (
        f"{_format_count_range(check)}, and without times a planned split, a ramp, a bandit and lost rows all"
        " look alike. Name a time column with time, or declare a planned split with split."
    )


@format_check.register
def _format_segment_ratio_mismatch(check: findings.SegmentRatioMismatch) -> str:
    counts = fmt.format_list(f"{count:,.0f} in {fmt.format_arm(arm)}" for arm, count in check.counts.items())
    others = ""
    if check.other_segment_count:
        others = f", and so is that of {fmt.format_count(check.other_segment_count, 'other segment')}"
    return (
        f"The split in the segment {check.segment} is unlike that of the whole{others}: it has {counts}."
        " Check assignment and logging there, and that the arm cannot change the segment."
    )


@format_check.register
def _format_no_drift(check: findings.NoDrift) -> str:
    return f"No sign that the base level of {check.metric} changed over time."


@format_check.register
def _format_drift(check: findings.Drift) -> str:
    advice = "The comparison allows for that, but expect other levels in future."
    if check.is_corrected:
        advice = "Pooled means mislead here: use the corrected figures."
    return f"The base level of {check.metric} changed over time. {advice}"


@format_check.register
def _format_overdispersion(check: findings.Overdispersion) -> str:
    return (
        f"The gap between {fmt.format_arm(check.contrast.arm)} and {fmt.format_arm(check.contrast.versus)}"
        f" scatters from period to period {check.widening:.1f} times as much as chance allows, as when"
        " campaigns, bots or switchbacks make trials move together. The interval was widened to match."
    )


@format_check.register
def _format_changing_effect(check: findings.ChangingEffect) -> str:
    return (
        f"The gap between {fmt.format_arm(check.contrast.arm)} and {fmt.format_arm(check.contrast.versus)}"
        f" {check.trend} over time, which a drifting base level does not explain. The figure given is its"
        " average over the test, and may not be what it is now."
    )


@format_check.register
def _format_no_crossover(check: findings.NoCrossover) -> str:
    text = f"Each of the {check.unit_count:,} units in {check.column} saw one arm."
    return f"{text} Their repeated rows are not counted as independent." if check.has_repeated_units else text


@format_check.register
def _format_crossover(check: findings.Crossover) -> str:
    rate = fmt.format_proportion(check.crossover_count / check.unit_count)
    return (
        f"{check.crossover_count:,} of {check.unit_count:,} units in {check.column} ({rate}) saw several"
        " arms, so one arm's effect can leak into another's. Keep each unit in one arm."
    )


@format_check.register
def _format_ambiguous_denominator(check: findings.AmbiguousDenominator) -> str:
    arm_rows, reference_rows = map(fmt.format_number, check.rows_per_unit)
    contrast = check.per_row
    return (
        f"A unit has {arm_rows} rows in {fmt.format_arm(contrast.arm)} and {reference_rows} in"
        f" {fmt.format_arm(contrast.versus)}, so it matters how {contrast.metric} is read. Per row,"
        f' {format_clause(contrast)}. Per unit, {format_clause(check.per_unit)}. Choose with per="row" or'
        ' per="unit".'
    )


@format_check.register
def _format_ambiguous_direction(check: findings.AmbiguousDirection) -> str:
    changes = " ".join(
        f"{format_subject(contrast.arm)} {format_change(contrast)}." for contrast in check.contrasts
    )
    names = [contrast.metric for contrast in check.contrasts]
    return (
        f"{changes} The decision depends on whether less or more of"
        f" {fmt.format_list(names, _MAX_LISTED_ITEMS)} is better. If less is better, as the name suggests,"
        f" pass minimize={names!r}; otherwise pass maximize={names!r}."
    )


@format_check.register
def _format_differential_attrition(check: findings.DifferentialAttrition) -> str:
    rates = fmt.format_list(
        f"{fmt.format_proportion(rate)} of {fmt.format_arm(arm)}" for arm, rate in check.missing_rates.items()
    )
    return (
        f"{check.metric} is empty in {rates}, and the values of those rows could change the result. Find"
        ' out why they are empty. If an empty cell means 0, pass missing="zero"; if the cause is'
        ' unrelated to the outcome, pass missing="drop".'
    )


@format_check.register
def _format_covariates_balanced(check: findings.CovariatesBalanced) -> str:
    return f"The arms are alike in {fmt.format_list(check.columns)}, as they should be before assignment."


@format_check.register
def _format_unbalanced_covariate(check: findings.UnbalancedCovariate) -> str:
    return (
        f"The covariate {check.column} differs between {fmt.format_arm(check.arm)} and"
        f" {fmt.format_arm(check.control)}, so it was probably measured after assignment, and adjusting for"
        " it would hide part of the effect. Leave it out, or check the assignment."
    )


def reports_exclusions(check: findings.Check) -> bool:
    """Return whether a check that passed counts units or rows that were left out."""
    if isinstance(check, findings.NoMissingData):
        return bool(check.excluded_rows)
    return check.status == "pass" and (check.reports_exclusions or check.check in ("where", "switchback"))


def build_check_columns(
    checks: Sequence[findings.Check], format_detail: Callable[[findings.Check], str] = format_check
) -> Columns:
    """Return the columns check, status and detail."""
    return {
        "check": [check.check for check in checks],
        "status": [check.status for check in checks],
        "detail": [format_detail(check) for check in checks],
    }


def list_warnings(checks: Sequence[findings.Check]) -> list[str]:
    """Return a line for each exclusion and warning or, if no check warns or fails, a line that says so."""
    exclusions = [
        format_check(check) for check in checks if check.status == "pass" and reports_exclusions(check)
    ]
    if any(check.status in ("warn", "fail") for check in checks):
        warnings = [
            f"Warn ({check.check}): {format_check(check)}" for check in checks if check.status == "warn"
        ]
        return [*exclusions, *warnings]
    skipped = [format_check(check) for check in checks if check.status == "skip"]
    return [*exclusions, " ".join(["No warnings.", *skipped])]
