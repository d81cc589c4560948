"""What an undecided comparison could detect, and how many more trials it needs, for a power of 80%."""

import math

from banditstats.analysis.thresholds import POWER_Z
from banditstats.stats.intervals import Interval

_MAX_SAMPLE_SIZE_FACTOR = 50  # an observed difference that needs more is mostly sampling error


def compute_detectable_effect(half_width: float, critical_value: float) -> float:
    """Return the minimum detectable effect of a comparison whose interval has `half_width`."""
    return half_width * (1 + POWER_Z / critical_value)


def project_additional_trials(
    difference: Interval,
    critical_value: float,
    trial_count: float,
    max_factor: float = _MAX_SAMPLE_SIZE_FACTOR,
) -> int | None:
    """Return the further trials if `difference` is the true one. None beyond `max_factor` × `trial_count`."""
    estimate, low, high = map(float, difference)
    if not (abs(estimate) > 0 and math.isfinite(low)):
        return None
    half_width = estimate - low if estimate > 0 else high - estimate
    scale = abs(compute_detectable_effect(half_width, critical_value) / estimate)
    if not 1 < scale < math.sqrt(max_factor):
        return None
    return int(float(f"{(scale**2 - 1) * trial_count:.2g}"))
