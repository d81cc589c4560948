"""Numbers as text. Precision follows the uncertainty, and nothing is shown as NaN, 0.00 or 100%."""

import math
import re
import statistics
from collections.abc import Iterable
from typing import SupportsFloat

MISSING = "–"

_MAX_DECIMALS = 9  # a number that needs more is in scientific notation
_MAX_FIXED_POINT = 1e15
_ROUNDING_ERROR = 1e-9  # relative to the estimate
_FIXED_POINT_FORMATS = tuple(f",.{decimals}f" for decimals in range(_MAX_DECIMALS + 1))
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _count_decimals(value: float, significant_digits: int) -> int:
    """Return the decimals that show `significant_digits` of `value`. Negative for a large value."""
    if 0 < abs(value) < math.inf:
        return significant_digits - 1 - math.floor(math.log10(abs(value)))
    return 0


def _format_magnitude(magnitude: float, decimals: int) -> str:
    """Return a positive number with `decimals`, or with more if it would otherwise round to zero."""
    if magnitude == math.inf:
        return "∞"
    if decimals > _MAX_DECIMALS or magnitude >= _MAX_FIXED_POINT:
        return f"{magnitude:.2e}"
    text = format(magnitude, _FIXED_POINT_FORMATS[max(decimals, 0)])
    if text.strip("0."):
        return text
    decimals = _count_decimals(magnitude, 1)
    return f"{magnitude:.0e}" if decimals > _MAX_DECIMALS else f"{magnitude:.{decimals}f}"


def _format_decimal(value: float, decimals: int, signed: bool) -> str:
    if value < 0:
        return "−" + _format_magnitude(-value, decimals)
    if value > 0:
        text = _format_magnitude(value, decimals)
        return "+" + text if signed else text
    return "0" if value == 0 else MISSING


def format_number(value: float, *, digits: int = 3, percent: bool = False, signed: bool = False) -> str:
    """Return `value` with `digits` significant digits, or with all of its digits before the point.

    Examples:
        >>> format_number(12345.6), format_number(0.05, percent=True), format_number(0.12999, signed=True)
        ('12,346', '5%', '+0.130')
    """
    if math.isnan(value):
        return MISSING
    scaled = float(value * 100 if percent else value)
    text = _format_decimal(scaled, _count_decimals(scaled, digits), signed)
    has_trailing_zeros = text.endswith("0") and "." in text and "e" not in text
    # Trailing zeros indicate rounding, so an exact value has none.
    if has_trailing_zeros and float(f"{scaled:.{digits}g}") == float(f"{scaled:.12g}"):
        text = text.rstrip("0").rstrip(".")
    return text + "%" if percent else text


def _choose_decimals(value: float, low: float, high: float) -> int:
    """Return the decimals that show two significant digits of the interval's half-width."""
    # An asymmetric or one-sided interval is measured by its shorter side.
    width = math.inf
    for candidate in (high - low, 4 * (value - low), 4 * (high - value)):
        if 0 < candidate < width:
            width = candidate
    if width == math.inf or width < _ROUNDING_ERROR * min(abs(value), 100):
        return _count_decimals(value, 3)
    return _count_decimals(width / 2, 2)


def _format_with_interval(
    value: float, low: float, high: float, decimals: int, signed: bool, unit: str
) -> tuple[str, str]:
    if math.isnan(value):
        return MISSING, MISSING
    value_text = _format_decimal(value, decimals, signed) + unit
    if not (math.isfinite(low) or math.isfinite(high)):
        return value_text, "too few data"
    low_text = _format_decimal(low, decimals, signed)
    high_text = _format_decimal(high, decimals, signed)
    return value_text, f"{low_text}{unit} to {high_text}{unit}"


def _choose_unit(is_rate: bool, is_difference: bool) -> str:
    return "%" if is_rate and not is_difference else ""


def format_estimates(
    values: Iterable[SupportsFloat],
    lows: Iterable[SupportsFloat],
    highs: Iterable[SupportsFloat],
    *,
    is_rate: bool = False,
    is_difference: bool = False,
    unit: str | None = None,
) -> list[tuple[str, str]]:
    """Return each estimate and its interval as text, with common decimals that suit the intervals' widths.

    A rate is a percentage. A difference is signed, and a difference of rates is in percentage points.
    """
    scale = 100 if is_rate else 1
    unit = unit or _choose_unit(is_rate, is_difference)
    rows = [
        (float(value) * scale, float(low) * scale, float(high) * scale)
        for value, low, high in zip(values, lows, highs, strict=True)
    ]
    row_decimals = [_choose_decimals(*row) for row in rows]
    common_decimals = statistics.median_low(row_decimals or [0])
    texts = []
    for row, required_decimals in zip(rows, row_decimals, strict=True):
        is_much_narrower = required_decimals > common_decimals + 1
        decimals = required_decimals if is_much_narrower else common_decimals
        texts.append(_format_with_interval(*row, decimals, is_difference, unit))
    return texts


def _format_scaled_estimate(
    value: SupportsFloat, low: SupportsFloat, high: SupportsFloat, scale: int, signed: bool, unit: str
) -> tuple[str, str]:
    row = (float(value) * scale, float(low) * scale, float(high) * scale)
    return _format_with_interval(*row, _choose_decimals(*row), signed, unit)


def format_estimate(
    value: SupportsFloat,
    low: SupportsFloat,
    high: SupportsFloat,
    *,
    is_rate: bool = False,
    is_difference: bool = False,
) -> tuple[str, str]:
    """Return one estimate and its interval as text, as `format_estimates` does."""
    return _format_scaled_estimate(
        value, low, high, 100 if is_rate else 1, is_difference, _choose_unit(is_rate, is_difference)
    )


def format_lift(value: SupportsFloat, low: SupportsFloat, high: SupportsFloat) -> tuple[str, str]:
    """Return a relative change and its interval as percentages.

    Examples:
        >>> format_lift(0.052, -0.011, 0.118)
        ('+5.2%', '−1.1% to +11.8%')
    """
    return _format_scaled_estimate(value, low, high, scale=100, signed=True, unit="%")


def format_probability(value: float) -> str:
    """Return an estimated probability as a percentage that is never 0% or 100%."""
    if math.isnan(value):
        return MISSING
    if value >= 0.9995:
        return "> 99.9%"
    if value < 0.0005:
        return "< 0.1%"
    return f"{value:.1%}"


def format_proportion(value: float) -> str:
    """Return an observed proportion as a percentage, which may be exactly 0% or 100%."""
    return f"{value:.0%}" if value in (0, 1) else format_probability(value)


def format_pvalue(value: float) -> str:
    """Return a p-value with two significant digits, or as an inequality near 0 and 1."""
    if value < 1e-4:
        return "< 0.0001"
    if value > 0.99:
        return "> 0.99"
    return format_number(value, digits=2)


def format_level(confidence_level: float) -> str:
    """Return a confidence level as a percentage."""
    return f"{100 * confidence_level:g}%"


def format_count(value: float, noun: str) -> str:
    """Return a count with `noun` in the singular or plural: '1 row', '2,500 rows'."""
    return f"1 {noun}" if value == 1 else f"{value:,.0f} {noun}s"


def format_arm(label: str) -> str:
    """Return an arm's label for use in a sentence, where a bare 17 would be read as a quantity."""
    return label if label[:1].isalpha() else f"arm {label}"


def format_list(names: Iterable[str], max_count: int = 4) -> str:
    """Return `names` as 'A, B and C'. A long list is truncated, but never by only one name."""
    items = list(names)
    if len(items) > max_count + 1:
        items = [*items[:max_count], f"{len(items) - max_count:,} others"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a label cannot send terminal commands."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
