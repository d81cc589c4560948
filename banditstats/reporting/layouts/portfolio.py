"""The report of many experiments."""

from matplotlib.axes import Axes

from banditstats import formatting as fmt
from banditstats.analysis.messages.guardrails import format_violations
from banditstats.analysis.messages.overlaps import format_overlap_table
from banditstats.analysis.portfolio import Experiments
from banditstats.reporting.blocks import (
    Block,
    Document,
    Facts,
    Figure,
    Finding,
    Heading,
    Tiles,
    truncate_table,
)
from banditstats.reporting.layouts.analysis import IN_JSON, MAX_TABLE_ROWS
from banditstats.reporting.plots.decision import experiment_lifts, experiment_verdicts
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command

_MAX_LISTED_VIOLATIONS = 10

type _FactRow = tuple[str, str, str]


def _list_discovery_rows(result: Experiments) -> list[_FactRow]:
    shipped = result.verdicts[result.verdicts.action == "ship"]
    if shipped.empty:
        return []
    text = (
        f"{(shipped.qvalue < result.alpha).sum():,} of the {fmt.format_count(len(shipped), 'experiment')}"
        " that would ship still stand when the share of false discoveries among all is held to"
        f" {fmt.format_level(result.alpha)} (Benjamini and Hochberg's method)."
    )
    return [("Luck", "", text)]


def _list_violation_rows(result: Experiments) -> list[_FactRow]:
    violating = [decision for decision in result.list_decisions() if decision.advice.has_violation]
    texts = [
        f"In {decision.name}: {' '.join(format_violations(decision.advice.guardrails))}"
        for decision in violating[:_MAX_LISTED_VIOLATIONS]
    ]
    if unlisted_count := len(violating) - len(texts):
        texts.append(
            f"Guardrails are broken in {fmt.format_count(unlisted_count, 'more experiment')}, named"
            f" {IN_JSON}."
        )
    return [("Guardrail", "fail", text) for text in texts]


def _list_prior_rows(result: Experiments) -> list[_FactRow]:
    prior = result.prior
    if prior is None:
        return []
    mean = fmt.format_number(prior.mean, digits=2, percent=True, signed=True)
    sd = fmt.format_number(prior.sd, digits=2, percent=True)
    text = (
        f"True lifts average {mean}, with a standard deviation of {sd}. Pass"
        f" lift_prior=({prior.mean:.3g}, {prior.sd:.3g}) to correct the next test's lift for luck."
    )
    return [("Usual lift", "", text)]


def _list_check_rows(result: Experiments) -> list[_FactRow]:
    flagged = result.checks[result.checks.status.isin(["warn", "fail"])].sort_values("status", kind="stable")
    rows = []
    for (check, status), findings in flagged.groupby(["check", "status"], sort=False):
        example = findings.iloc[0]
        text = (
            f"In {fmt.format_count(len(findings), 'experiment')}. For example {example.experiment}:"
            f" {example.detail}"
        )
        rows.append((check.capitalize(), status, text))
    overlaps = result.list_overlap_findings()
    if not rows and all(finding.status != "warn" for finding in overlaps):
        rows.append(("Checks", "pass", "No health check failed or warned."))
    return [*rows, *(("Overlap", finding.status, finding.text) for finding in overlaps)]


def _build_tiles(result: Experiments) -> Tiles:
    action_counts = result.verdicts.action.value_counts()
    ship_count = action_counts.get("ship", 0)
    failure_count = action_counts.get("fix", 0)
    win_rate = ship_count / max(len(result.verdicts) - failure_count, 1)
    return Tiles(
        [
            (fmt.format_number(win_rate, digits=2, percent=True), "win rate, of those trusted"),
            (f"{ship_count:,}", "to ship"),
            (f"{action_counts.get('keep', 0):,}", "not to ship"),
            (f"{failure_count:,}", "failed a check"),
        ]
    )


def _plot_experiments(result: Experiments, *, ax: Axes | None = None) -> Axes:
    plot = experiment_lifts if result.prior else experiment_verdicts
    return plot(result, ax=ax)


@register_layout(Experiments, main_plot=_plot_experiments)
def build_experiments_document(result: Experiments) -> Document:
    """Return the overview of many experiments."""
    facts = [
        *_list_discovery_rows(result),
        *_list_violation_rows(result),
        *_list_prior_rows(result),
        *(("Where", "", text) for text in result.list_filter_remarks()),
        *_list_check_rows(result),
    ]
    blocks: list[Block] = [Finding("Overview", result.headline), _build_tiles(result), Facts(facts)]
    if result.prior:
        caption = (
            "Measured lifts spread further than the true ones behind them, because they also hold luck. The"
            " further out a measured lift lies, the more it overstates."
        )
        blocks += [Heading("Lifts"), Figure(experiment_lifts, result, caption)]
    else:
        caption = "The recommendations. Look first at any experiment that must be fixed."
        blocks.append(Figure(experiment_verdicts, result, caption))
    blocks.append(truncate_table(result.build_tables()[0], MAX_TABLE_ROWS, IN_JSON))
    if not result.interactions.empty:
        table = format_overlap_table(dict(result.interactions.items()), result.metric_names[0])
        blocks += [Heading("Shared units", new_page=True), truncate_table(table, MAX_TABLE_ROWS, IN_JSON)]
    blocks += build_closing_blocks(
        build_reproduction_command("analyze", result.settings, result.origin), result.origin
    )
    subtitle = f"{result.origin.name} · {fmt.format_count(result.verdicts.n.sum(), 'trial')}"
    return Document("Overview of experiments", subtitle, blocks)
