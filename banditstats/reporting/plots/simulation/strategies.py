"""Choose the strategies that a figure shows, and their colours."""

import pandas as pd

from banditstats.reporting.plots import style
from banditstats.simulation.crossings import MAX_COMPARED_STRATEGIES
from banditstats.simulation.growth import GrowthStudy
from banditstats.simulation.study import Study

MAX_DETAILED_STRATEGIES = 4  # whose legend, with labels of several lines, is no taller than its figure


def get_drawn_rows(result: Study | GrowthStudy) -> pd.DataFrame:
    """Return the summary of the strategies that get a row in a figure, in their order."""
    rows = result.ranking if isinstance(result, Study) else result.summary
    return rows.head(MAX_COMPARED_STRATEGIES)


def assign_strategy_colors(result: Study | GrowthStudy) -> dict[str, str]:
    """Return each strategy's colour. If there are too few, the main crossing and the best have priority."""
    labels = list(result.summary.strategy)
    prioritized_labels = list(get_drawn_rows(result).strategy)
    if len(labels) > len(style.PALETTE) and (crossing := result.main_crossing):
        prioritized_labels = [crossing.strategy, crossing.overtakes, *prioritized_labels]
    return style.assign_colors(labels, prioritized_labels)


def has_many_strategies(result: Study | GrowthStudy) -> bool:
    """Return whether labels of several lines would make a figure too tall for its page."""
    return len(result.summary) > MAX_DETAILED_STRATEGIES
