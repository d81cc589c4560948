"""Text for a strategy's next decision."""

import pandas as pd

from banditstats import formatting as fmt
from banditstats.results import TextTable


def format_decision(*, strategy_label: str, likeliest_arm: str, probability: float, greedy_arm: str) -> str:
    """Return the headline of an explanation."""
    certainty = (
        "for certain" if probability == 1 else f"with probability {fmt.format_probability(probability)}"
    )
    return (
        f"{strategy_label} plays {fmt.format_arm(likeliest_arm)} {certainty}."
        f" The largest mean is that of {fmt.format_arm(greedy_arm)}."
    )


def format_state_table(state: pd.DataFrame) -> TextTable:
    """Return the table `Explanation.state`, ready to print."""
    rows = [
        [
            row.arm,
            fmt.format_number(row.mean),
            f"{row.pulls:,.0f}",
            fmt.format_number(row.score),
            fmt.format_proportion(row.probability),
        ]
        for row in state.itertuples()
    ]
    return TextTable("The next decision", ["Arm", "Mean", "Pulls", "Score", "Probability"], rows)
