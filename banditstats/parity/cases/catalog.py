"""The list of all built-in parity cases."""

from banditstats.parity.case import Case
from banditstats.parity.cases import (
    comparison,
    context,
    decisions,
    designs,
    metrics,
    simulation,
    statistics,
    worked_examples,
)
from banditstats.parity.cases.strategies import EXAMPLE_STRATEGIES, list_strategy_cases


def list_all_cases() -> list[Case]:
    """Return every case, sorted by group in the order of the report. The tests run this same list."""
    modules = (worked_examples, statistics, simulation, comparison, designs, metrics, decisions, context)
    cases = [case for module in modules for case in module.GROUP.cases]
    cases += [case for strategy in EXAMPLE_STRATEGIES for case in list_strategy_cases(strategy)]
    group_titles = list(dict.fromkeys(case.group for case in cases))
    return sorted(cases, key=lambda case: group_titles.index(case.group))
