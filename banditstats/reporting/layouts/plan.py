"""The report of a plan."""

from banditstats import formatting as fmt
from banditstats.planning.result import Plan
from banditstats.reporting.blocks import Block, Document, Figure, Finding, Heading, Paragraph
from banditstats.reporting.plots.plan import design_tradeoff, power_curve
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command

_POWER_CAPTION = "The probability of {} against the size of the test. The dashed lines mark this plan."
_TRADEOFF_CAPTION = "Higher is a surer verdict, and further left a cheaper test. Bars are simulation error."


def _describe_method(result: Plan) -> str:
    test_name = "z test of two rates" if result.sd is None else "t test of two means"
    level = fmt.format_level(result.confidence_level)
    description = f"two-sided {test_name} at the {level} level"
    if result.sized_test.noninferiority:
        description = (
            f"non-inferiority {test_name}, on the lower or upper limit of the lift's {level} interval"
        )
    text = f"The fixed test is a {description},"
    text += " with Bonferroni's correction for the comparisons with the control."
    if result.comparison:
        text += (
            " The simulated designs learn in batches, and are analysed as a real log would be, where a winner"
            " must beat every other arm."
        )
    return text


@register_layout(Plan, main_plot=power_curve)
def build_plan_document(result: Plan) -> Document:
    """Return the report of `plan`."""
    goal = "ruling out the loss" if result.sized_test.noninferiority else "detecting the lift"
    blocks: list[Block] = [
        Finding("Plan", result.headline),
        Figure(power_curve, result, _POWER_CAPTION.format(goal)),
        *result.build_tables(),
        *map(Paragraph, result.remarks()),
    ]
    if result.comparison:
        blocks.append(Figure(design_tradeoff, result, _TRADEOFF_CAPTION))
    command = build_reproduction_command("plan", result.settings, result.origin)
    blocks += [Heading("Method"), Paragraph(_describe_method(result))]
    blocks += build_closing_blocks(command, result.origin)
    return Document(
        title="Experiment plan", subtitle=fmt.format_count(len(result.sizes), "arm"), blocks=blocks
    )
