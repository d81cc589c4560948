"""The report of A/A tests."""

from banditstats import formatting as fmt
from banditstats.calibration import messages
from banditstats.calibration.result import AATests
from banditstats.reporting.blocks import Block, Document, Figure, Finding, Heading, Paragraph
from banditstats.reporting.plots.aa_tests import copy_intervals, pvalue_histogram
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command

_LABELS = {"calibrated": "Passed", "miscalibrated": "Failed", "inconclusive": "No result"}
_TONES = {"calibrated": "good", "miscalibrated": "bad", "inconclusive": "warn"}
_INTRODUCTION = (
    "An A/A test assigns the log's own data to the arms again, at random. No arm is then really better, so"
    " any winner is a false one."
)
_PVALUE_CAPTION = (
    "The p-values of the copies without an effect. A flat histogram is calibrated. A peak at the left means"
    " too many false winners, and one at the right a conservative test. Under a changing allocation p-values"
    " are multiplied by a safety factor, so many equal 1."
)
_METHOD = (
    "Every copy is analysed with the options of the log. The rates have Wilson intervals. The analysis fails"
    " if an exact one-sided binomial test at 0.5% puts its false-winner rate, or its rate of intervals that"
    " miss, above α. Power counts the copies that fail no check, and in which the variant differs from the"
    " control in the direction of the lift after Holm's adjustment."
)


def _build_figures(result: AATests) -> list[Block]:
    """Return the figures from page 2 on."""
    figures: list[Block] = [Figure(pvalue_histogram, result, _PVALUE_CAPTION)]
    lifted = result.details.lifted
    if lifted and lifted.rates.coverage:
        caption = "The copies with the added lift. An interval that excludes 0 detects it."
        figures.append(Figure(copy_intervals, result, caption, {"lifted": True}))
    return figures


@register_layout(AATests, main_plot=copy_intervals)
def build_aa_document(result: AATests) -> Document:
    """Return the report of `simulate_aa_tests`."""
    details = result.details
    has_intervals = details.rates.coverages[0].copy_count > 0
    tone = "warn" if details.unresolved_checks and result.status == "calibrated" else _TONES[result.status]
    blocks: list[Block] = [
        Finding(_LABELS[result.status], result.headline, tone),
        Paragraph(_INTRODUCTION),
        *map(Paragraph, messages.list_warnings(details)),
        *result.build_tables(),
    ]
    if has_intervals:
        caption = (
            f"Each bar is one copy's interval for {fmt.format_arm(details.variant)} minus"
            f" {fmt.format_arm(details.control)}. About {fmt.format_level(details.alpha)} should miss the"
            " dashed line."
        )
        blocks.append(Figure(copy_intervals, result, caption))
    blocks += [
        Heading("How the copies were made", new_page=True),
        Paragraph(result.design),
        Paragraph(_METHOD),
    ]
    if has_intervals:
        blocks += _build_figures(result)
    blocks += [Heading("What they cannot show"), Paragraph(" ".join(result.limits))]
    command = build_reproduction_command("simulate_aa_tests", result.settings, result.origin)
    return Document(
        title=f"A/A tests: {details.metrics[0]}",
        subtitle=f"{result.origin.name} · {fmt.format_count(details.trial_count, 'trial')}",
        blocks=[*blocks, *build_closing_blocks(command, result.origin)],
    )
