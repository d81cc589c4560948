"""The section of an experiment's report on its segments."""

from banditstats.analysis.messages.segments import format_heterogeneity, format_segment_table
from banditstats.analysis.result import Analysis
from banditstats.reporting.blocks import Block, Figure, Heading, Paragraph, truncate_table
from banditstats.reporting.plots.analysis import MAX_SEGMENT_ROWS, segment_differences

_INTRODUCTION = (
    "Differences from the control by segment, with intervals widened for their number. They are exploratory,"
    " and do not change the decision. An effect that is clear in one segment and not in another does not show"
    " that the two differ: the test under each figure does."
)


def build_segment_section(result: Analysis, max_table_rows: int, location: str) -> list[Block]:
    """Return a forest plot for each column of `by`, and a table for each metric.

    `max_table_rows` and `location` are those of `truncate_table`.
    """
    table = result.segments
    if table.empty:
        return []
    segments = dict(table.items())
    first = result.experiment.metrics[0]
    blocks: list[Block] = [Heading("Segments"), Paragraph(_INTRODUCTION)]
    for column, finding in format_heterogeneity(segments, first).items():
        row_count = ((table.column == column) & (table.metric == first.name)).sum()
        omission = " Only the largest segments are shown." if row_count > MAX_SEGMENT_ROWS else ""
        blocks.append(Figure(segment_differences, result, finding + omission, {"column": column}))
    for effects in result.experiment.metrics:
        blocks.append(truncate_table(format_segment_table(segments, effects), max_table_rows, location))
        if effects is not first:
            blocks.append(Paragraph(" ".join(format_heterogeneity(segments, effects).values())))
    return blocks
