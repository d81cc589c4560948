"""The report of `regret_growth`."""

from banditstats.reporting.blocks import Block, Document, Finding, Heading, Paragraph, truncate_table
from banditstats.reporting.layouts.regret_sections import (
    build_curve_figures,
    build_growth_figures,
    build_outlook_blocks,
    format_method,
    format_subtitle,
)
from banditstats.reporting.plots.simulation.regret import regret_curves
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command
from banditstats.results import TextTable
from banditstats.simulation.growth import GrowthStudy
from banditstats.simulation.messages.growth import format_approximate_count, format_crossing

_MAX_LISTED_VERDICTS = 8  # a sentence for each of more strategies would fill the page
_MAX_CROSSING_ROWS = 30


def _format_finding(result: GrowthStudy) -> str:
    if len(result.studies) > _MAX_LISTED_VERDICTS:
        return result.takeaway or "No strategy's growth is clear yet."
    if result.main_crossing is None:
        return result.headline
    return f"{result.headline} {format_crossing(result.main_crossing)}"


def _build_crossing_blocks(result: GrowthStudy) -> list[Block]:
    if len(result.crossings) < 2:  # the finding states a single crossing
        return []
    rows = [
        [crossing.strategy, crossing.overtakes, format_approximate_count(crossing.step)]
        for crossing in result.crossings.itertuples()
    ]
    table = TextTable("Crossings", ["Strategy", "Overtakes", "From about step"], rows, text_columns=(0, 1))
    return [truncate_table(table, _MAX_CROSSING_ROWS, "in the JSON output")]


@register_layout(GrowthStudy, main_plot=regret_curves)
def build_growth_document(result: GrowthStudy) -> Document:
    """Return the report of a growth study, which opens with the verdicts."""
    method = (
        f"Each strategy's horizon was doubled until its verdict was firm, up to {result.max_horizon:,} steps."
        f" {format_method(is_paired=True)}"
    )
    blocks: list[Block] = [
        Finding("Finding", _format_finding(result)),
        *build_curve_figures(result),
        *build_outlook_blocks(result),
        *result.build_tables(),
        *_build_crossing_blocks(result),
        *build_growth_figures(result),
        Heading("Method"),
        Paragraph(method),
        *build_closing_blocks(build_reproduction_command("regret_growth", result.settings)),
    ]
    return Document("Growth of regret", format_subtitle(result.settings), blocks)
