"""The report of a parity check."""

from banditstats.parity.result import Parity
from banditstats.reporting.blocks import Block, Document, Figure, Finding, Paragraph
from banditstats.reporting.plots.parity import parity_curves
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command


def _build_status_block(result: Parity) -> Finding:
    if result.passed:
        return Finding("Agreement", result.headline, "good")
    return Finding("Mismatch", result.headline, "bad")


def _build_curve_figure(result: Parity) -> Figure:
    reference = "R's own simulation" if result.r_version else result.reference_name
    caption = (
        f"Lines are the compiled engine; dots are {reference}, with other random numbers. Most bars"
        " should cross their line."
    )
    return Figure(parity_curves, result, caption)


@register_layout(Parity, main_plot=parity_curves)
def build_parity_document(result: Parity) -> Document:
    """Return the report: the outcome, the regret curves if there are any, and a table for each group."""
    blocks: list[Block] = [_build_status_block(result)]
    if not result.curves.empty:
        blocks.append(_build_curve_figure(result))
    blocks += result.build_tables()
    blocks += map(Paragraph, result.remarks())
    blocks += build_closing_blocks(build_reproduction_command("check_parity", result.settings))
    reference = "R" if result.r_version else result.reference_name
    return Document(title=f"Parity with {reference}", subtitle=result.r_version or "", blocks=blocks)
