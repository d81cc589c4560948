"""The `cap` option of a metric: the quantiles at which values are winsorized."""

from collections.abc import Sequence

from banditstats.errors import InputError, validate_float

type Cap = float | tuple[float, float]


def validate_cap(cap: Cap | None) -> Cap | None:
    """Return `cap` as a float or a hashable pair, or raise `InputError` if it is not one or two quantiles."""
    if cap is None:
        return None
    if isinstance(cap, str) or not isinstance(cap, Sequence):
        return validate_float("cap, which is a quantile such as 0.99,", cap, at_least=0.5, at_most=1)
    if len(cap) != 2:
        raise InputError(f"cap must be one quantile, or a pair such as (0.01, 0.99), got {cap!r}.")
    lower = validate_float("The lower quantile of cap", cap[0], at_least=0, below=0.5)
    upper = validate_float("The upper quantile of cap", cap[1], at_least=0.5, at_most=1)
    return lower, upper


def get_cap_levels(cap: Cap | None) -> tuple[float, float] | None:
    """Return the lower and the upper quantile of `cap`. The lower one is 0 if only one was given."""
    if cap is None or isinstance(cap, tuple):
        return cap
    return 0.0, cap
