"""Which metrics are displayed as percentages."""

import numpy as np

from banditstats.analysis.estimation import MetricData
from banditstats.arrays import Array
from banditstats.metrics.ratio import Ratio

_COUNTING_REDUCTIONS = ("any", "count", "steps")


def find_proportions(data: MetricData) -> Array:
    """Return, by experiment, whether the metric is a rate, or a ratio of counts of at most 1 in every arm."""
    metric = data.spec.metric
    is_ratio_of_counts = isinstance(metric, Ratio) and all(
        term.event_input and term.event_input.reduction in _COUNTING_REDUCTIONS for term in metric.inputs
    )
    if not is_ratio_of_counts:
        return np.full(len(data.sample_sizes), data.is_binary)
    return np.asarray(~(data.pooled.mean > 1).any(axis=1))
