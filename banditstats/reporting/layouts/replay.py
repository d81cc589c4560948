"""The report of a replay."""

from banditstats.offpolicy.replaying.result import Replay
from banditstats.reporting.blocks import Document, Figure
from banditstats.reporting.layouts.off_policy import build_estimate_document
from banditstats.reporting.plots.replay import learning_curves, replay_rewards
from banditstats.reporting.registry import register_layout

_METHOD = (
    "Each strategy reads the log in time order, and learns only from rows whose arm it chose. Rejection"
    " sampling on the propensities makes every arm match equally often, so the replay is unbiased for a run"
    " of that many trials if no propensity is below the rejection level. If some are, all runs are truncated"
    " to a length that nine in ten of each strategy's runs reach. A learning strategy earns more per trial"
    " in a longer run, so the baseline is the same number of the log's own first choices."
)
_REWARDS_CAPTION = (
    "Estimates with their intervals. The dashed line is what the log's own choices were worth over a run of"
    " the same length: a bar wholly to its right is a gain."
)
_CURVES_CAPTION = "The average reward so far. A rising line is a strategy learning, or a base rate that rose."


@register_layout(Replay, main_plot=replay_rewards)
def build_replay_document(result: Replay) -> Document:
    """Return the report of `replay`."""
    figures = [
        Figure(replay_rewards, result, _REWARDS_CAPTION),
        Figure(learning_curves, result, _CURVES_CAPTION),
    ]
    return build_estimate_document(
        result, title="Replay", function_name="replay", figures=figures, method=_METHOD
    )
