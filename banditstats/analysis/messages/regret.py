"""A logged experiment's regret, in words."""

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.effects import MetricEffects
from banditstats.stats.intervals import Interval


def format_undefined_regret(metric: str) -> str:
    """Return why a ratio or a quantile has no regret."""
    return f"Regret is not given, since {metric} does not add up over trials."


def format_regret(effects: MetricEffects, regret: Interval, gain: Interval) -> str:
    """Return the `regret` of one experiment, and its `gain` over an even split."""
    level = fmt.format_level(effects.confidence_level)
    unit = f"successes on {effects.name}" if effects.is_binary else f"in {effects.name}"
    total_reward = abs(np.nansum(effects.sample_sizes * effects.pooled_means))
    if regret.low == 0 and regret.high > total_reward:
        return (
            "There is no detectable regret, but there are too few events to say how much may have been lost."
        )
    if regret.low == 0:
        return (
            f"There is no detectable regret: at most {fmt.format_number(float(regret.high))} {unit} ({level}"
            " limit), against always using the best arm."
        )
    value, interval = fmt.format_estimate(*regret)
    text = (
        f"Traffic to weaker arms cost about {value} {unit} ({level} interval {interval}), against always"
        " using the best arm."
    )
    if gain.estimate == 0:
        return text
    verb = "gained" if gain.estimate > 0 else "lost"
    value, interval = fmt.format_estimate(*(gain if gain.estimate > 0 else gain.negate()))
    return f"{text} The allocation {verb} {value} ({interval}) against an even split."
