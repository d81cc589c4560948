"""The report of `explain`."""

from matplotlib.axes import Axes

from banditstats import formatting as fmt
from banditstats.options.invocation import format_python_call
from banditstats.reporting.blocks import Block, Document, Figure, Finding
from banditstats.reporting.plots.simulation.parameters import choice_probabilities, response
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks
from banditstats.simulation.explain import Explanation


def _draw_main_plot(result: Explanation, *, ax: Axes | None = None) -> Axes:
    return response(result, ax=ax) if result.vary else choice_probabilities(result, ax=ax)


def _build_figures(result: Explanation) -> list[Block]:
    if result.vary == "pulls":
        caption = (
            f"The bonus against an arm's pulls, at {result.total_pulls:,.0f} plays in all; dots are the arms"
            " now. While it stays far above the shaded band, the bonus decides and not the means."
        )
        return [Figure(response, result, caption)]
    figures: list[Block] = [Figure(choice_probabilities, result, "Each arm's chance of being played next.")]
    if result.vary:
        caption = (
            f"The same chances as {result.vary} changes. Where the lines meet, the choice is blind; where one"
            " nears the top, it is greedy."
        )
        figures.append(Figure(response, result, caption))
    return figures


@register_layout(Explanation, main_plot=_draw_main_plot)
def build_explanation_document(result: Explanation) -> Document:
    """Return the report of one decision."""
    blocks: list[Block] = [
        Finding("Finding", result.headline),
        *result.build_tables(),
        *_build_figures(result),
        *build_closing_blocks(format_python_call("explain", [], result.settings)),
    ]
    subtitle = fmt.format_count(len(result.state), "arm")
    return Document(f"How {result.strategy.label} chooses", subtitle, blocks)
