"""`plan`: the sample size of a fixed test, and whether a bandit would do better."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack

from banditstats.data.options import EventSources, LogKeywords
from banditstats.errors import InputError, Seed, compute_alpha, resolve_seed, validate_float, validate_int
from banditstats.planning.records import MAX_SIMULATED_TRIALS, SECONDS_PER_DAY, Baseline, SizedTest
from banditstats.planning.result import Plan
from banditstats.planning.sizing import resolve_difference, resolve_split, resolve_tolerated_loss, solve_test
from banditstats.stats.posterior import get_default_floor
lazy from banditstats.data.sources.data_source import DataSource
lazy from banditstats.metrics.covariates import Covariates
lazy from banditstats.metrics.naming import MetricChoice
lazy from banditstats.metrics.windows import WindowChoice, to_window
lazy from banditstats.planning.baseline import build_baseline_request, estimate_baseline
lazy from banditstats.planning.designs import compare_designs

_MAX_REPETITIONS = 5_000


class _PastLogKeywords(LogKeywords, total=False):
    event: str | None
    events: EventSources | None
    per: Literal["row", "unit"] | None


def _build_stated_baseline(base_rate: float | None, mean: float | None, sd: float | None) -> Baseline:
    if sd is None:
        return Baseline(mean=validate_float("base_rate", base_rate, above=0, below=1), std=None)
    return Baseline(
        mean=0.0 if mean is None else validate_float("mean", mean), std=validate_float("sd", sd, above=0)
    )


def _parse_window_days(choice: WindowChoice | None) -> float:
    window = None if choice is None else to_window(choice)
    if window is None:
        return 0.0
    _, end = window.compute_bounds(has_dates=True)
    return max(end, 0) / SECONDS_PER_DAY


def _list_simulated_rates(sized_test: SizedTest) -> list[float]:
    """Return rates in which one arm beats all others by the effect, whatever its sign."""
    lower_rate, higher_rate = sorted([sized_test.test.control_mean, sized_test.variant_mean])
    return [lower_rate] * (len(sized_test.sizes) - 1) + [higher_rate]


def plan(
    base_rate: float | None = None,
    *,
    mean: float | None = None,
    sd: float | None = None,
    log: DataSource | None = None,
    reward: MetricChoice | None = None,
    covariates: Covariates = (),
    window: WindowChoice | None = None,
    lift: float | None = None,
    difference: float | None = None,
    noninferiority: float | None = None,
    minimize: bool | None = None,
    sample_size: int | None = None,
    power: float | None = None,
    arms: int | None = None,
    split: Mapping[str, float] | Sequence[float] | None = None,
    daily: float | None = None,
    floor: float | None = None,
    repetitions: int = 200,
    rng: Seed = None,
    confidence_level: float = 0.95,
    **columns: Unpack[_PastLogKeywords],
) -> Plan:
    """Run a power analysis: solve for whichever of the effect, `sample_size` and `power` is omitted.

    Args:
        base_rate: The control's rate, for 0/1 rewards.
        mean: The control's mean, for other rewards. It is needed only with `lift`.
        sd: The standard deviation of those rewards.
        log: A past log, from which the mean, the standard deviation and the daily traffic are estimated.
        reward: The log's reward column, or a metric.
        covariates: The log's columns that will be known before assignment, or metrics that look back.
        window: How long after assignment a unit's events count. It, or the reward's own, adds to the days.
        lift: The minimum detectable effect, relative to the control: 0.1 takes a rate of 5% to 5.5%.
        difference: The same as an absolute change, in place of `lift`.
        noninferiority: Size the test to rule out this relative loss, as `analyze` does with the same option.
            `lift` or `difference` is then the expected effect, and 0 by default.
        minimize: Whether less is better, so that the loss of `noninferiority` is a rise.
        sample_size: The trials per arm; with `split`, those of the smallest variant.
        power: The probability of detecting the effect; 0.8 unless it is solved for.
        arms: The number of arms including the control; 2 by default. The comparisons with the control have
            Bonferroni's correction.
        split: The arms' weights. The control is the arm that is named like one, or else the first.
        daily: The trials per day, over all arms.
        floor: Each arm's minimum probability under Thompson sampling; by default 5%, or less with many arms.
        repetitions: The simulated runs of each design, for a rate under an even split; 0 skips them.
        rng: A seed or a NumPy generator.
        confidence_level: One minus the significance level of the test.
        **columns: The column, file and event options of `analyze`, for the log.

    Returns:
        The sizes, effect, power and duration of the fixed test, and the simulated outcomes of three designs.

    Raises:
        InputError: If the arguments conflict or are out of range, the log is invalid, or the power cannot be
            reached.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.plan(0.05, lift=0.1, daily=4000, repetitions=0))
        A fixed test with 31,234 trials an arm (62,468 in all) detects a lift of +10%, from 5% to 5.5%, with
        a power of 80.0%. At 4,000 a day it takes 16 days.
    """
    baseline_sources = [source for source in (base_rate, sd, log) if source is not None]
    if len(baseline_sources) != 1 or (mean is not None and sd is None):
        raise InputError(
            "Describe the reward in one way: with base_rate, with mean and sd, or with a past log."
        )
    if log is None and (reward is not None or covariates or columns):
        option_name = next(iter(columns), "reward or covariates")
        raise InputError(f"{option_name} is not an option of a plan without a log.")
    weights = resolve_split(split, arms)
    alpha = compute_alpha(confidence_level)
    seed = resolve_seed(rng)
    log_settings: dict[str, object] = {"window": window}
    if log is None:
        baseline = _build_stated_baseline(base_rate, mean, sd)._replace(
            window_days=_parse_window_days(window)
        )
    else:
        request = build_baseline_request(reward, covariates, {**columns, "window": window})
        baseline = estimate_baseline(log, request, columns.get("per"))
        log_settings = request.settings | {"covariates": request.covariates or None}
    tolerated_loss = resolve_tolerated_loss(baseline, noninferiority, minimize)
    sized_test = solve_test(
        baseline,
        weights,
        alpha=alpha,
        difference=resolve_difference(baseline, lift, difference),
        sample_size=sample_size,
        power=power,
        daily_trials=baseline.daily_trials if daily is None else validate_float("daily", daily, above=0),
        tolerated_loss=tolerated_loss,
    )

    run_count = validate_int("repetitions", repetitions, at_least=0, at_most=_MAX_REPETITIONS)
    is_even_test_of_rates = baseline.std is None and len(set(weights.values())) == 1
    comparison = None
    if (
        run_count
        and not tolerated_loss
        and is_even_test_of_rates
        and sized_test.total_size <= MAX_SIMULATED_TRIALS
    ):
        comparison = compare_designs(
            _list_simulated_rates(sized_test),
            total_size=sized_test.total_size,
            floor=get_default_floor(len(weights)) if floor is None else floor,
            repetitions=run_count,
            seed=seed,
            alpha=alpha,
        )

    settings = {
        "base_rate": base_rate,
        "mean": mean,
        "sd": sd,
        **log_settings,
        "lift": lift,
        "difference": difference,
        "noninferiority": noninferiority,
        "minimize": minimize,
        "sample_size": sample_size,
        "power": power,
        "arms": arms,
        "split": None if split is None else weights,
        "daily": daily,
        "floor": floor,
        "repetitions": repetitions,
        "rng": seed,
        "confidence_level": confidence_level,
    }
    return Plan(
        baseline=baseline,
        sized_test=sized_test,
        comparison=comparison,
        confidence_level=confidence_level,
        settings={name: value for name, value in settings.items() if value is not None},
    )
