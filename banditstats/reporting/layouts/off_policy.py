"""The layout that the reports of `evaluate` and `replay` share."""

from collections.abc import Sequence

from banditstats import formatting as fmt
from banditstats.analysis.screening.column_table import format_column_table
from banditstats.offpolicy.evaluation.result import Evaluation
from banditstats.reporting.blocks import (
    Block,
    Document,
    Figure,
    Finding,
    Heading,
    Paragraph,
    build_check_list,
)
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command
lazy from banditstats.offpolicy.replaying.result import Replay


def build_estimate_document(
    result: Evaluation | Replay, *, title: str, function_name: str, figures: Sequence[Figure], method: str
) -> Document:
    """Return a report of the headline, checks, tables, figures and method.

    Args:
        result: The estimates.
        title: The name of the reward is appended to it.
        function_name: The function that reproduces the result.
        figures: Omitted if a check failed.
        method: The paragraph that describes the method.
    """
    blocks: list[Block] = [
        Finding("Estimate", result.headline)
        if result.trusted
        else Finding("No estimate", result.headline, "bad"),
        build_check_list(result.checks),
        *result.build_tables(),
    ]
    if result.trusted:
        blocks += figures
    if column_table := format_column_table(result.column_report):
        blocks.append(column_table)
    command = build_reproduction_command(function_name, result.settings, result.origin)
    blocks += [Heading("Method"), Paragraph(method), *build_closing_blocks(command, result.origin)]
    return Document(
        title=f"{title}: {result.metric.name}",
        subtitle=f"{result.origin.name} · {fmt.format_count(result.n, 'trial')}",
        blocks=blocks,
    )
