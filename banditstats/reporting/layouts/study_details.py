"""The sections that follow the summary in the report of a study or a sweep."""

from collections.abc import Iterable

from banditstats import formatting as fmt
from banditstats.environments.synthetic import RandomBernoulli, RandomGaussian
from banditstats.reporting.blocks import Block, Figure, Heading, Paragraph
from banditstats.reporting.layouts.regret_sections import build_growth_figures, format_method
from banditstats.reporting.plots.simulation.regret import ranked_regret, regret_spread
from banditstats.reporting.plots.simulation.rewards import (
    FIRST_AVERAGED_STEP,
    allocation,
    average_reward,
    recent_best_share,
    recent_reward,
)
from banditstats.results import TextTable
from banditstats.simulation.messages.columns import build_text_table
from banditstats.simulation.messages.growth import format_growth_table
from banditstats.simulation.messages.study import format_rank_reversal
from banditstats.simulation.study import Study

_DISTRIBUTION_HEADERS = {
    "regret": "Mean",
    "realised_regret": "Realised",
    "regret_median": "Median",
    "regret_p90": "90th percentile",
}


def _build_learning_section(study: Study) -> list[Block]:
    # The default checkpoints are too unevenly spaced for averages between them.
    requested_steps = study.config.requested_steps
    if requested_steps is None or len(requested_steps) < 2 or "recent_best_share" not in study.rewards:
        return []
    period = "at each step" if len(requested_steps) == study.horizon else "since the checkpoint before"
    return [
        Heading("Learning, step by step"),
        Figure(recent_reward, study, f"The reward {period}, averaged over the runs."),
        Figure(recent_best_share, study, f"How often the best arm was played {period}."),
    ]


def _build_growth_section(study: Study) -> list[Block]:
    figures = build_growth_figures(study)
    if not figures:
        return []
    return [Heading("Growth of regret"), format_growth_table(study.growth, study.confidence_level), *figures]


def _build_distribution_table(study: Study) -> TextTable:
    ranking = study.ranking
    columns: dict[str, Iterable[str]] = {"Strategy": ranking.strategy}
    for column_name, header in _DISTRIBUTION_HEADERS.items():
        if column_name in ranking:
            columns[header] = map(fmt.format_number, ranking[column_name])
    if "locked_share" in ranking:
        columns["Locked"] = map(fmt.format_proportion, ranking.locked_share)
    note = ""
    if "realised_regret" in ranking and not study.config.is_realised:
        note = (
            "Regret counts the gaps between true means; realised regret counts the rewards paid, luck"
            " included."
        )
    return build_text_table("Spread of the final regret", columns, note=note, text_headers=("Strategy",))


def _build_excess_regret_blocks(study: Study) -> list[Block]:
    if len(study.summary) < 2 or study.repetitions < 2:
        return []
    interval_header = f"{fmt.format_level(study.confidence_level)} interval"
    headers = ["Strategy", "Extra regret", interval_header, "Ahead in single runs"]
    rows = []
    for row in study.excess_regret.itertuples():
        estimate, interval = fmt.format_estimate(row.difference, row.low, row.high, is_difference=True)
        rows.append([row.strategy, estimate, interval, fmt.format_proportion(row.lower_share)])
    blocks: list[Block] = [TextTable(f"Against {study.winner.label}", headers, rows)]
    if reversal := study.rank_reversal:
        blocks.append(Paragraph(format_rank_reversal(reversal)))
    return blocks


def _build_distribution_section(study: Study) -> list[Block]:
    if study.repetition_range.maximum == 1:
        return []
    blocks: list[Block] = [Heading("From run to run")]
    if len(study.summary) > 2:
        level = fmt.format_level(study.confidence_level)
        blocks.append(
            Figure(ranked_regret, study, f"Mean regret with its {level} interval. Further left is better.")
        )
    caption = "Each dot is one run, and the black mark is the median."
    if "locked_share" in study.summary:
        caption += (
            " Crosses are runs that locked on a wrong arm: a few can raise the mean far above the median."
        )
    blocks.append(Figure(regret_spread, study, caption))
    return [*blocks, _build_distribution_table(study), *_build_excess_regret_blocks(study)]


def _build_reward_section(study: Study) -> list[Block]:
    figures_by_topic: dict[str, Block] = {}
    if len(study.rewards) and study.horizon > FIRST_AVERAGED_STEP:
        caption = "The average reward so far."
        if study.benchmark:
            caption += " The sooner a line nears the dashed one, the faster the strategy learns."
        figures_by_topic["reward"] = Figure(average_reward, study, caption)
    # Where each repetition draws its own means, an arm's label says nothing about its mean.
    has_random_means = isinstance(study.config.environment, RandomBernoulli | RandomGaussian)
    if len(study.allocation) and not has_random_means:
        caption = "Where each strategy sent its traffic. Colours here stand for arms."
        figures_by_topic["allocation"] = Figure(allocation, study, caption)
    if not figures_by_topic:
        return []
    return [Heading(" and ".join(figures_by_topic).capitalize()), *figures_by_topic.values()]


def build_detail_sections(study: Study) -> list[Block]:
    """Return the sections on learning, growth, variation between runs, rewards and the method."""
    return [
        *_build_learning_section(study),
        *_build_growth_section(study),
        *_build_distribution_section(study),
        *_build_reward_section(study),
        Heading("Method"),
        Paragraph(format_method(is_paired=study.config.is_paired)),
    ]
