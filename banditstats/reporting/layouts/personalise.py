"""The report of a personalisation: the decision and the rules first, then the evidence."""

from banditstats import formatting as fmt
from banditstats.analysis.screening.column_table import format_column_table
from banditstats.offpolicy.personalisation import messages
from banditstats.offpolicy.personalisation.recommendation import Recommendation
from banditstats.offpolicy.personalisation.result import Personalisation
from banditstats.reporting.blocks import (
    Block,
    Document,
    Figure,
    Finding,
    Heading,
    Paragraph,
    Tiles,
    build_check_list,
    truncate_table,
)
from banditstats.reporting.plots.personalise import personal_gains
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command

_MAX_COMPARISON_ROWS = 40
_METHOD = (
    "Every policy tree of depth two was searched, on doubly robust scores of each arm in each trial. The log"
    " was split into ten folds, in time order if it has one. Each of the last eight was scored with the tree"
    " learnt from the preceding folds, so the gain is estimated on held-out rewards. Personalising pays only"
    " if the gain over every single arm is significant. The rules shown were then learnt from the whole log,"
    " and the upper limit of the gain is widened to cover them. Times when some arm was rare have a lower"
    " weight."
)
_GAINS_CAPTION = (
    "What rules gained over giving everyone one arm, on trials that they were not learnt from. Personalising"
    " pays if every bar is wholly to the right of the dashed line. The upper limit in the finding is wider,"
    " since the final rules had more to learn from."
)


def _build_gain_tiles(recommendation: Recommendation, objective: messages.Objective) -> Tiles:
    gain, limits = objective.format_gain(recommendation.gain)
    if objective.metric.is_binary:
        gain += " points"
    best_arm = fmt.format_arm(recommendation.best_arm)
    reassigned_proportion = fmt.format_proportion(recommendation.reassigned_proportion)
    return Tiles(
        [
            (gain, f"gain a {objective.trial_noun} over {best_arm} for all"),
            (limits, objective.metric.interval_label),
            (reassigned_proportion, f"of {objective.trial_noun}s get another arm"),
        ]
    )


def _build_recommendation_blocks(result: Personalisation, recommendation: Recommendation) -> list[Block]:
    objective = result.objective
    blocks: list[Block] = []
    if recommendation.is_personalised:
        blocks.append(Finding("Personalise", result.headline, "good"))
        blocks += [_build_gain_tiles(recommendation, objective), *result.build_tables()]
    else:
        blocks.append(Finding("One arm for everyone", result.headline))
    comparison_table = messages.build_comparison_table(recommendation, objective)
    return [
        *blocks,
        Figure(personal_gains, result, _GAINS_CAPTION),
        messages.build_segment_table(recommendation, objective),
        *map(Paragraph, result.remarks()),
        Heading("Checks", new_page=True),
        build_check_list(result.checks),
        truncate_table(comparison_table, _MAX_COMPARISON_ROWS, "in the JSON report"),
        Heading("Method"),
        Paragraph(_METHOD),
    ]


@register_layout(Personalisation, main_plot=personal_gains)
def build_personalisation_document(result: Personalisation) -> Document:
    """Return the report of `personalise`."""
    blocks: list[Block]
    if result.recommendation is None:
        blocks = [
            Finding("Cannot tell", result.headline, "bad"),
            Heading("Checks"),
            build_check_list(result.checks),
        ]
    else:
        blocks = _build_recommendation_blocks(result, result.recommendation)
    if column_table := format_column_table(result.column_report):
        blocks.append(column_table)
    command = build_reproduction_command("personalise", result.settings, result.origin)
    return Document(
        title=f"Personalising: {result.objective.metric.name}",
        subtitle=f"{result.origin.name} · {fmt.format_count(result.n, result.objective.trial_noun)}",
        blocks=[*blocks, *build_closing_blocks(command, result.origin)],
    )
