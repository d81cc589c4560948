"""Text for the comparison of strategies by their final regret."""

from collections.abc import Iterable

import pandas as pd

from banditstats import formatting as fmt
from banditstats.results import TextTable
from banditstats.simulation.findings import ContextValue, RankReversal, RepetitionRange, Winner
from banditstats.simulation.messages.columns import build_text_table

# The header and the definition of each column that holds a proportion.
_PROPORTION_COLUMNS = {
    "best_share": ("Best arm", "its share of the plays"),
    "identified": ("Found", "runs that end with it as their top arm"),
    "locked_share": ("Locked", "runs that ended stuck on a wrong arm"),
}


def format_repetitions(repetitions: RepetitionRange) -> str:
    """Return a phrase such as "200 repetitions" or "30 to 50 repetitions"."""
    maximum = fmt.format_count(repetitions.maximum, "repetition")
    if repetitions.minimum == repetitions.maximum:
        return maximum
    return f"{repetitions.minimum:,} to {maximum}"


def format_winner(winner: Winner, horizon: int, repetitions: RepetitionRange, confidence_level: float) -> str:
    """Return the headline of a study."""
    estimate, interval = fmt.format_estimate(*winner.regret)
    if winner.repetition_count > 1:
        uncertainty = f"{fmt.format_level(confidence_level)} interval {interval}"
    else:
        uncertainty = "in a single run"
    regret = f"{estimate} after {fmt.format_count(horizon, 'step')} ({uncertainty})"
    if winner.runner_up is None:
        return f"{winner.label} has a regret of {regret}."
    if winner.tied_labels:
        tied_names = fmt.format_list(winner.tied_labels)
        comparison = f"{format_repetitions(repetitions)} cannot tell it from {tied_names}."
    else:
        excess, excess_interval = fmt.format_estimate(*winner.runner_up.difference)
        comparison = f"The runner-up, {winner.runner_up.strategy}, loses {excess} more ({excess_interval})."
    return f"{winner.label} has the lowest regret: {regret}. {comparison}"


def format_best_value(parameter: str, value: float, *, is_at_boundary: bool) -> str:
    """Return the opening of a sweep's headline."""
    text = f"The best {parameter} is {value:.4g}."
    if is_at_boundary:
        text += " It is at the edge of the values tried, so a better one may lie beyond."
    return text


def format_context_value(value: ContextValue) -> str:
    """Return a paragraph on the regret that the use of context can avoid."""
    arm = fmt.format_arm(value.best_single_arm)
    if not value.single_arm_regret:
        return f"Context is worth nothing here: {arm} is the best arm for everyone."
    text = (
        f"Always playing {arm}, the best single arm, would have a regret of"
        f" {fmt.format_number(value.single_arm_regret)}. No strategy without context can expect less."
    )
    if gain := value.measured_gain:
        estimate, interval = fmt.format_estimate(*gain.difference)
        text += f" Against {gain.strategy}, the best without it, {gain.versus} gains {estimate} ({interval})."
    return text


def format_rank_reversal(reversal: RankReversal) -> str:
    """Return a warning that single runs rank two strategies in the wrong order."""
    return (
        f"A single run can mislead: {reversal.label} is clearly worse on average, yet it beats"
        f" {reversal.winner_label} in {fmt.format_proportion(reversal.proportion)} of the runs."
    )


def format_summary_table(
    ranking: pd.DataFrame, repetitions: RepetitionRange, confidence_level: float
) -> TextTable:
    """Return the table `Study.ranking`, ready to print."""
    regrets = fmt.format_estimates(ranking.regret, ranking.regret_low, ranking.regret_high)
    columns: dict[str, Iterable[str]] = {"Strategy": ranking.strategy}
    if "reward" in ranking:
        columns["Reward"] = [fmt.format_number(reward, digits=4) for reward in ranking.reward]
    columns["Regret"] = [estimate for estimate, _ in regrets]
    columns[f"{fmt.format_level(confidence_level)} interval"] = [interval for _, interval in regrets]
    columns["Median"] = map(fmt.format_number, ranking.regret_median)
    note = "Regret is the reward lost against always playing the best arm."
    for column_name, (header, definition) in _PROPORTION_COLUMNS.items():
        if column_name in ranking:
            columns[header] = map(fmt.format_proportion, ranking[column_name])
            note += f" {header}: {definition}."
    columns["Growth"] = ranking.growth
    title = f"Means over {format_repetitions(repetitions)}"
    return build_text_table(title, columns, note=note, text_headers=("Strategy", "Growth"))
