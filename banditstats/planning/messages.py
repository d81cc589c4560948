"""The text of a plan: its headline, table and remarks."""

from banditstats import formatting as fmt
from banditstats.analysis.messages.noninferiority import format_margin
from banditstats.planning.records import MAX_SIMULATED_TRIALS, DesignComparison, SizedTest
from banditstats.results import TextTable

UNIT_DURATION_REMARK = (
    "A unit is assumed to have as many rows as in the past log, so that log should be about as long as the"
    " test."
)
SIMULATION_LIMIT_REMARK = f"Bandits are simulated only up to {MAX_SIMULATED_TRIALS:,} trials in all."


def _format_sizes(sized_test: SizedTest, is_by_unit: bool) -> str:
    if len(set(sized_test.sizes.values())) == 1:
        return f"{sized_test.sample_size:,} {'units' if is_by_unit else 'trials'} an arm"
    return fmt.format_list(f"{size:,} in {fmt.format_arm(arm)}" for arm, size in sized_test.sizes.items())


def _format_effect(sized_test: SizedTest) -> str:
    test = sized_test.test
    if test.control_mean <= 0:
        return f"a difference of {fmt.format_number(sized_test.difference, signed=True)}"
    is_rate = test.std is None
    return (
        f"a lift of {fmt.format_number(sized_test.lift, percent=True, signed=True)}, from"
        f" {fmt.format_number(test.control_mean, percent=is_rate)} to"
        f" {fmt.format_number(sized_test.variant_mean, percent=is_rate)},"
    )


def _format_goal(sized_test: SizedTest) -> str:
    test = sized_test.noninferiority
    if test is None:
        return f"detects {_format_effect(sized_test)}"
    is_rate = test.std is None
    assumption = "the arms are equal"
    if sized_test.difference:
        assumption = f"the true lift is {fmt.format_number(sized_test.lift, percent=True, signed=True)}"
    return (
        f"rules out {format_margin(test.margin, lower_is_better=test.sign < 0)}, from"
        f" {fmt.format_number(test.control_mean, percent=is_rate)} to"
        f" {fmt.format_number(test.control_mean * test.null_ratio, percent=is_rate)}, if {assumption},"
    )


def format_headline(sized_test: SizedTest, *, is_by_unit: bool) -> str:
    """Return the test's size, effect and power, and its duration if that is known."""
    text = (
        f"A fixed test with {_format_sizes(sized_test, is_by_unit)} ({sized_test.total_size:,} in all)"
        f" {_format_goal(sized_test)} with a power of {fmt.format_probability(sized_test.power)}."
    )
    if day_count := sized_test.day_count:
        text += f" At {sized_test.daily_trials:,.0f} a day it takes {fmt.format_count(day_count, 'day')}"
        if sized_test.window_days:
            text += f", including {sized_test.window_days:.3g} for the last unit's window to close"
        text += "."
    return text


def build_design_table(comparison: DesignComparison, confidence_level: float) -> TextTable:
    """Return a row for each simulated design."""
    interval_label = f"{fmt.format_level(confidence_level)} interval"
    rows = [
        [
            outcome.design,
            *fmt.format_estimate(outcome.regret, outcome.regret_low, outcome.regret_high),
            *fmt.format_estimate(
                outcome.right_winner, outcome.right_winner_low, outcome.right_winner_high, is_rate=True
            ),
            fmt.format_proportion(outcome.wrong_winner),
        ]
        for outcome in comparison
    ]
    return TextTable(
        title="Should this be a bandit?",
        header=["Design", "Regret", interval_label, "Right winner", interval_label, "Wrong winner"],
        rows=rows,
        note=(
            "Simulated with the same total traffic, and one arm better than the rest by the lift. Regret is"
            " in successes lost. Right winner: the runs in which the analysis named that arm."
        ),
    )


def format_covariate_saving(variance_reduction: float, unadjusted_total_size: float) -> str:
    """Return the proportion of trials that the covariates save, and the size of the test without them."""
    return (
        f"The covariates save {fmt.format_number(variance_reduction, digits=2, percent=True)}: without them"
        f" the test would need about {unadjusted_total_size:,.0f} in all."
    )


def format_bandit_tradeoff(comparison: DesignComparison) -> str:
    """Return what Thompson sampling gains in reward and loses in power against an even split."""
    return (
        f"Thompson sampling would save about {fmt.format_number(comparison.regret_saving)} successes against"
        " an even split, and name the right winner in"
        f" {fmt.format_proportion(comparison.thompson.right_winner)} of runs against"
        f" {fmt.format_proportion(comparison.even_split.right_winner)}. Choose it if the reward earned during"
        " the test matters more than the verdict."
    )
