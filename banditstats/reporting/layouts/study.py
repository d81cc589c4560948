"""The reports of a study and of a parameter sweep."""

from banditstats import formatting as fmt
from banditstats.reporting.blocks import Block, Document, Figure, Finding, Heading, Paragraph
from banditstats.reporting.layouts.regret_sections import (
    build_curve_figures,
    build_outlook_blocks,
    format_subtitle,
)
from banditstats.reporting.layouts.study_details import build_detail_sections
from banditstats.reporting.plots.simulation.parameters import sensitivity
from banditstats.reporting.plots.simulation.regret import regret_curves
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command
from banditstats.simulation.messages.study import format_repetitions
from banditstats.simulation.study import Study
from banditstats.simulation.sweep import Sweep


@register_layout(Study, main_plot=regret_curves)
def build_study_document(study: Study) -> Document:
    """Return the report of a study, which opens with the winner."""
    if study.origin is None:
        subtitle = format_subtitle(study.settings)
        command = build_reproduction_command("simulate", study.settings)
    else:
        steps = fmt.format_count(study.horizon, "step")
        subtitle = f"Runs from {study.origin.name} · {steps} · {format_repetitions(study.repetition_range)}"
        command = build_reproduction_command("study_from_runs", study.settings, study.origin)
    blocks: list[Block] = [
        Finding("Finding", f"{study.headline} {study.takeaway}".strip()),
        *map(Paragraph, study.notes),
        *build_curve_figures(study),
        *build_outlook_blocks(study),
        *study.build_tables(),
        *build_detail_sections(study),
        *build_closing_blocks(command, study.origin),
    ]
    return Document("Regret report", subtitle, blocks)


@register_layout(Sweep, main_plot=sensitivity)
def build_sweep_document(result: Sweep) -> Document:
    """Return the report of a sweep, which opens with regret against the parameter."""
    caption = (
        f"Mean regret with its interval at each {result.parameter}; the dashed line marks the best. A flat"
        " valley means that the choice hardly matters."
    )
    blocks: list[Block] = [
        Finding("Finding", result.headline),
        Figure(sensitivity, result, caption),
        *map(Paragraph, result.study.notes),
        *result.build_tables(),
        Heading("Regret over time"),
        *build_curve_figures(result.study),
        *build_outlook_blocks(result.study),
        *build_detail_sections(result.study),
        *build_closing_blocks(build_reproduction_command("sweep", result.settings)),
    ]
    return Document(f"Sensitivity to {result.parameter}", format_subtitle(result.settings), blocks)
