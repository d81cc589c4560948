"""The report of a policy evaluation."""

from banditstats.offpolicy.evaluation.result import Evaluation
from banditstats.reporting.blocks import Document, Figure
from banditstats.reporting.layouts.off_policy import build_estimate_document
from banditstats.reporting.plots.evaluate import policy_value
from banditstats.reporting.registry import register_layout

_VALUE_CAPTION = (
    "Estimates with their intervals. The dashed line is what the log itself earned: a bar wholly to its right"
    " is a gain."
)


def _describe_method(has_context: bool) -> str:
    reward_model = "each arm's leave-one-out mean"
    if has_context:
        reward_model = "a cross-fitted ridge regression of each arm's reward on the context"
    return (
        "Each row's importance weight is the policy's probability of its arm over the logged propensity. The"
        " inverse propensity estimate averages the weighted rewards, and the self-normalised one divides by"
        f" the sum of the weights. The doubly robust one adds the weighted residuals to {reward_model}. The"
        " effective sample size is the number of unweighted rows that would give the same precision."
    )


@register_layout(Evaluation, main_plot=policy_value)
def build_evaluation_document(result: Evaluation) -> Document:
    """Return the report of `evaluate`."""
    return build_estimate_document(
        result,
        title="Policy evaluation",
        function_name="evaluate",
        figures=[Figure(policy_value, result, _VALUE_CAPTION)],
        method=_describe_method(has_context="context" in result.settings),
    )
