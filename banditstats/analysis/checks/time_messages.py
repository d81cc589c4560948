"""The findings of `time_findings`, in words."""

from banditstats import formatting as fmt
from banditstats.analysis.checks import time_findings
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.reassignment import ReassignmentMethod
from banditstats.stats.block_grid import DAY, HOUR, MINUTE

_SECONDS_PER_UNIT = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_REASSIGNMENT_METHODS: dict[ReassignmentMethod, str] = {
    "previous arm": "Rows are also stratified by their unit's previous arm, and clustered by unit.",
    "first arm": "Each unit's rows count for its first arm (intention to treat).",
    "time": "Rows are compared with others of their own time, and the variance is clustered by unit.",
}


def _format_duration(length: float, is_dated: bool) -> str:
    if is_dated:
        for unit, seconds in _SECONDS_PER_UNIT.items():
            if length % seconds == 0:
                return fmt.format_count(length // seconds, unit)
    return f"{length:g} {'second' if is_dated else 'step'}{'s' * (length != 1)}"


def _format_blocks(check: time_findings.SwitchbackBlocks) -> str:
    traffic = f"each {fmt.format_list(check.region_columns)}" if check.region_columns else "all traffic"
    length = _format_duration(check.block_length, check.is_dated)
    blocks = f"{check.block_count:,} blocks of {length}"
    return f"This is a switchback: {traffic} was in one arm at a time, in {blocks}."


def _format_cycle(check: time_findings.SwitchbackBlocks) -> tuple[str, str]:
    """Return the names of a cycle, and of a block's index within it."""
    if not check.is_dated:
        return "cycle of 24 blocks", "index in a cycle of 24 blocks"
    return ("week", "weekday") if check.block_length == DAY else ("day", "time of day")


def format_switchback(check: time_findings.SwitchbackBlocks) -> str:
    """Return the design, and how its blocks are compared."""
    layout = check.layout
    cycle, slot = _format_cycle(check)
    clusters = {
        "cycle": cycle,
        "window": f"{layout.cluster.divisor} consecutive blocks" if layout.cluster.divisor > 1 else "time",
        "block": "block",
        "slot": slot,
    }
    stratum = cycle if layout.cluster_kind == "slot" else slot
    strata = f", stratified by {stratum}" if layout.stratum else ""
    return (
        f"{_format_blocks(check)} Blocks are the trials{strata}, and the variance is clustered by"
        f" {clusters[layout.cluster_kind]}."
    )


def format_reassignment_method(check: time_findings.ReassignedUnits) -> str:
    """Return how the comparison accounts for units that changed arms."""
    return _REASSIGNMENT_METHODS[check.reassignment.method]


@format_check.register
def _format_switchback_blocks(check: time_findings.SwitchbackBlocks) -> str:
    sentences = [f"The arms took turns in blocks of {_format_duration(check.block_length, check.is_dated)}."]
    if isinstance(check, time_findings.RecurringSchedule):
        _, slot = _format_cycle(check)
        sentences.append(
            f"Each {slot} always had the same arm, so the interval includes the differences between them."
            " Randomize the blocks for more power."
        )
    if check.washout is None:
        sentences.append("If an arm's effect outlasts a switch, leave that time out with washout.")
    else:
        sentences.append(
            f"The washout of {_format_duration(check.washout, check.is_dated)} after each switch left out"
            f" {fmt.format_count(check.washout_row_count, 'row')}."
        )
    return " ".join(sentences)


@format_check.register
def _format_unequal_block_traffic(check: time_findings.UnequalBlockTraffic) -> str:
    arm, reference = map(fmt.format_arm, check.arms)
    arm_rows, reference_rows = map(fmt.format_number, check.rows_per_block)
    return (
        f"A block has {arm_rows} rows in {arm} and {reference_rows} in {reference}, so an arm changes the"
        " traffic or loses rows. The result is per row, and totals may differ."
    )


@format_check.register
def _format_reassigned_units(check: time_findings.ReassignedUnits) -> str:
    _, unit_count, crossover_count = check.reassignment
    text = (
        f"{crossover_count:,} of {unit_count:,} units in {check.column}"
        f" ({fmt.format_proportion(crossover_count / unit_count)}) saw several arms, while most returning"
        f" units kept their arm as the allocation changed. {format_reassignment_method(check)}"
    )
    if check.excluded_trials:
        rows = fmt.format_count(check.excluded_trials, "row")
        text += f" Units with several arms at their first time are left out, with {rows}."
    return f"{text} One arm's effect can still leak into another's, so keep each unit in one arm."


@format_check.register
def _format_coarse_times(check: time_findings.CoarseTimes) -> str:
    return (
        "The allocation changes from day to day, and may also have moved within days, where the log's dates"
        f" cannot separate it from a daily cycle. The interval is {check.widening:.1f} times as wide to allow"
        " for that. Log the time of day, or each row's propensity if it is constant within a day."
    )
