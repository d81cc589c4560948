"""Where pooled means would mislead, in words."""

from banditstats import formatting as fmt
from banditstats.analysis.pooling import Cause, PoolingBias
from banditstats.results import TextTable

_CORRECTIONS: dict[Cause, str] = {
    "time": "compared within the same stretches of time",
    "weights": "allowing for each visitor's chance of getting each arm",
    "sampling": "allowing for the sampling weights",
    "strata": "compared within the same strata",
    "units": "allowing for units that return",
    "covariates": "allowing for the covariates",
}


def format_pooling_bias(bias: PoolingBias | None) -> str:
    """Return what pooling would claim and why it is wrong, or an empty string if it would not mislead."""
    if bias is None:
        return ""
    contrast = bias.contrast
    means = {
        arm: fmt.format_number(mean, percent=contrast.is_proportion)
        for arm, mean in zip((contrast.arm, contrast.versus), bias.pooled_means, strict=True)
    }
    ahead = fmt.format_arm(bias.ahead)
    behind = fmt.format_arm(bias.behind)
    claim = f"name {ahead} the winner" if bias.is_pooled_winner else f"favour {ahead}"
    correction = f"{behind} is clearly better" if bias.is_reversed else "the data do not show that"
    return (
        f"Pooling all the rows would {claim} ({means[bias.ahead]} against {means[bias.behind]} for {behind}),"
        f" but {_CORRECTIONS[bias.cause]}, {correction}. The pooled reading is wrong."
    )


def build_pooling_table(bias: PoolingBias | None) -> TextTable | None:
    """Return the two readings side by side, if they point in opposite directions."""
    if bias is None or not bias.is_reversed:
        return None
    contrast = bias.contrast

    def format_difference(difference: float) -> str:
        if contrast.is_proportion:
            return f"{fmt.format_number(100 * difference, digits=2, signed=True)} points"
        return fmt.format_number(difference, digits=2, signed=True)

    pooled_row = [
        "Pooled (wrong)",
        *(fmt.format_number(mean, percent=contrast.is_proportion) for mean in bias.pooled_means[::-1]),
        format_difference(bias.pooled_difference),
        fmt.format_number(bias.pooled_lift, percent=True, signed=True),
    ]
    # Formatted from the intervals, as in the scorecard, so that both show the same digits.
    means = fmt.format_estimates(*bias.means.select([1, 0]), is_rate=contrast.is_proportion)
    adjusted_row = [
        "Like for like",
        *(mean for mean, _ in means),
        format_difference(float(contrast.difference.estimate)),
        fmt.format_lift(*contrast.lift)[0],
    ]
    header = ["Reading", contrast.versus, contrast.arm, "Difference", "Lift"]
    return TextTable(f"Two readings of {contrast.metric}", header, [pooled_row, adjusted_row])
