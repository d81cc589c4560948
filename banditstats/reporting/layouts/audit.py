"""The report of an audit."""

from matplotlib.axes import Axes

from banditstats import formatting as fmt
from banditstats.auditing.result import Audit, Audits
from banditstats.auditing.thresholds import AUDIT_ALPHA
from banditstats.reporting.blocks import Block, Document, Figure, Finding, Heading, Paragraph, truncate_table
from banditstats.reporting.plots.audit import audit_counts, audit_plays
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command

_MAX_TABLE_ROWS = 30
_TONES_BY_STATUS = {"agrees": "good", "differs": "bad", "undetermined": "warn"}
_METHOD_TEXT = (
    "The strategy is replayed through the log, and is updated with the logged arms and rewards. A decision"
    " is impossible if the logged arm has probability 0; any of several tied arms may be played. Counts of"
    " random choices are tested against their probabilities in the same states. The limits come from"
    f" likelihood ratios, and a correct program violates any of them in at most {AUDIT_ALPHA:.1%} of logs."
)


def _build_status_block(result: Audit | Audits) -> Finding:
    return Finding(result.status.capitalize(), result.headline, _TONES_BY_STATUS[result.status])


def _build_finding_blocks(result: Audit) -> list[Block]:
    if result.fit.counts and result.step is None:
        figure = Figure(audit_counts, result, "A correct program keeps its line inside the band.")
    else:
        figure = Figure(audit_plays, result, "How the log distributed its plays over the arms.")
    return [
        _build_status_block(result),
        *map(Paragraph, result.remarks()),
        *(truncate_table(table, _MAX_TABLE_ROWS, "in the JSON report") for table in result.build_tables()),
        figure,
    ]


def _build_method_blocks(result: Audit | Audits) -> list[Block]:
    command = build_reproduction_command("audit", result.settings, result.origin)
    return [Heading("Method"), Paragraph(_METHOD_TEXT), *build_closing_blocks(command, result.origin)]


def _draw_main_plot(result: Audit | Audits, *, ax: Axes | None = None) -> Axes:
    audit = result.worst_audit if isinstance(result, Audits) else result
    plot = audit_counts if audit.fit.counts else audit_plays
    return plot(audit, ax=ax)


@register_layout(Audits, main_plot=_draw_main_plot)
def build_audits_document(result: Audits) -> Document:
    """Return the report of several agents: a summary, and a section for each."""
    blocks: list[Block] = [_build_status_block(result), *result.build_tables()]
    for agent, audit in result.audits.items():
        blocks += [Heading(f"Agent {agent}"), *_build_finding_blocks(audit)]
    return Document(
        title=f"Audit: {fmt.format_count(len(result), 'agent')}",
        subtitle=result.origin.name,
        blocks=blocks + _build_method_blocks(result),
    )


@register_layout(Audit, main_plot=_draw_main_plot)
def build_audit_document(result: Audit) -> Document:
    """Return the report of one agent."""
    return Document(
        title=f"Audit: {result.fit.hypothesis.strategy.label}",
        subtitle=f"{result.origin.name} · {fmt.format_count(result.n, 'decision')}",
        blocks=_build_finding_blocks(result) + _build_method_blocks(result),
    )
