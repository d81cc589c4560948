"""The power analysis of `plan`: solve for the effect, the sample size or the power of a fixed test."""

import dataclasses
import math
import string
from collections.abc import Mapping, Sequence

from banditstats.analysis.settings import validate_split_weights
from banditstats.analysis.specs import is_named_like_cost
from banditstats.data.names import find_control_index
from banditstats.errors import InputError, validate_float, validate_int
from banditstats.planning.records import Baseline, SizedTest, ToleratedLoss
from banditstats.stats.power import MAX_SAMPLE_SIZE, NoninferiorityTest, TwoSampleTest

_DEFAULT_POWER = 0.8
_DEFAULT_ARM_COUNT = 2
_MAX_ARMS = 50
_SIZE_ROUNDING_TOLERANCE = 1e-9  # keeps floating-point error from rounding a whole number up
_MARGIN_TOLERANCE = 1e-12  # a lift this close to the margin differs from it by floating-point error


def resolve_split(
    split: Mapping[str, float] | Sequence[float] | str | None, arm_count: int | None
) -> dict[str, float]:
    """Return each arm's weight from the arguments `split` and `arms`. Unnamed arms are A, B and so on."""
    if split is None or isinstance(split, str):
        if split not in (None, "equal"):
            raise InputError(
                f"split must be a dict of arm to weight, or a list with the control first, got {split!r}."
            )
        requested_count = _DEFAULT_ARM_COUNT if arm_count is None else arm_count
        split = [1.0] * validate_int("arms", requested_count, at_least=2, at_most=_MAX_ARMS)
    if not isinstance(split, Mapping):
        letters = string.ascii_uppercase
        has_enough_letters = len(split) <= len(letters)
        split = {
            letters[index] if has_enough_letters else str(index): weight for index, weight in enumerate(split)
        }
    if not 2 <= len(split) <= _MAX_ARMS:
        raise InputError(f"split must have 2 to {_MAX_ARMS} arms, got {len(split)}.")
    if arm_count not in (None, len(split)):
        raise InputError(f"split has {len(split)} arms, but arms is {arm_count!r}.")
    return validate_split_weights(split)


def resolve_tolerated_loss(
    baseline: Baseline, noninferiority: float | None, minimize: bool | None
) -> ToleratedLoss | None:
    """Return the margin and the direction of a non-inferiority test, or None for a two-sided test."""
    if noninferiority is None:
        return None
    margin = validate_float("noninferiority", noninferiority, above=0, below=1)
    if baseline.mean <= 0:
        raise InputError(
            f"noninferiority is a relative loss, and needs a positive mean, got {baseline.mean:g}."
        )
    if minimize is None and is_named_like_cost(baseline.metric):
        raise InputError(
            f"The reward {baseline.metric!r} is named like a cost, and noninferiority depends on its"
            " direction. Pass minimize=True if less is better, or minimize=False if more is.",
            minimize=True,
        )
    return ToleratedLoss(margin, -1 if minimize else 1)


def resolve_difference(baseline: Baseline, lift: float | None, difference: float | None) -> float | None:
    """Return the effect in the reward's units, or None if neither `lift` nor `difference` is given."""
    if lift is not None:
        if difference is not None:
            raise InputError("Pass lift or difference, not both.")
        if baseline.mean <= 0:
            raise InputError(f"lift needs a positive mean, got {baseline.mean:g}. Pass difference instead.")
        difference = baseline.mean * validate_float("lift", lift)
    elif difference is not None:
        difference = validate_float("difference", difference)
    else:
        return None
    variant_mean = baseline.mean + difference
    if baseline.std is None and not 0 <= variant_mean <= 1:
        raise InputError(
            f"lift or difference takes the rate from {baseline.mean:g} to {variant_mean:g}, expected a rate"
            " between 0 and 1."
        )
    return difference


def _create_noninferiority_test(
    test: TwoSampleTest, loss: ToleratedLoss, difference: float
) -> NoninferiorityTest:
    one_sided = NoninferiorityTest(**dataclasses.asdict(test), margin=loss.margin, sign=loss.sign)
    if one_sided.compute_distance(difference) <= _MARGIN_TOLERANCE * test.control_mean:
        raise InputError(
            f"The expected lift of {difference / test.control_mean:g} is a loss of at least"
            f" noninferiority={loss.margin:g}, which no sample size can rule out. Raise noninferiority."
        )
    return one_sided


def solve_test(
    baseline: Baseline,
    weights: Mapping[str, float],
    *,
    alpha: float,
    difference: float | None,
    sample_size: int | None,
    power: float | None,
    daily_trials: float | None,
    tolerated_loss: ToleratedLoss | None,
) -> SizedTest:
    """Return the test with whichever of `difference`, `sample_size` and `power` is None solved for.

    `alpha` is divided among the comparisons with the control, by Bonferroni's correction. With a
    `tolerated_loss`, `difference` is the expected one, and 0 by default.
    """
    if tolerated_loss:
        if sample_size is not None and power is not None:
            raise InputError(
                "With noninferiority, pass at most one of sample_size and power. The other is solved for."
            )
        difference = difference or 0.0
    elif difference == 0:
        raise InputError("lift or difference must not be 0.")
    if (difference is None and sample_size is None) or None not in (difference, sample_size, power):
        raise InputError(
            "Pass lift, sample_size or both, and at most two of lift, sample_size and power. The third is"
            " solved for."
        )
    arms = list(weights)
    control = arms[find_control_index(arms)]
    min_variant_weight = min(weight for arm, weight in weights.items() if arm != control)
    test = TwoSampleTest(
        control_mean=baseline.mean,
        std=baseline.std,
        alpha=alpha / (len(arms) - 1),
        allocation_ratio=weights[control] / min_variant_weight,
    )
    if tolerated_loss:
        test = _create_noninferiority_test(test, tolerated_loss, difference or 0.0)
    target_power = _DEFAULT_POWER if power is None else validate_float("power", power, above=alpha, below=1)
    if sample_size is None:
        assert difference is not None
        sample_size = math.ceil(test.solve_sample_size(difference, target_power))
    else:
        sample_size = validate_int("sample_size", sample_size, at_least=1, at_most=MAX_SAMPLE_SIZE)
    if difference is None:
        difference = test.solve_difference(sample_size, target_power)
    sizes = {
        arm: math.ceil(sample_size * weight / min_variant_weight - _SIZE_ROUNDING_TOLERANCE)
        for arm, weight in weights.items()
    }
    return SizedTest(
        test=test,
        difference=difference,
        sample_size=sample_size,
        sizes=sizes,
        daily_trials=daily_trials,
        window_days=baseline.window_days,
    )
