"""`simulate_aa_tests`: read a log, remove its effect, and analyse re-randomized copies of it."""

from typing import Unpack

import numpy as np

from banditstats.analysis.ranking import find_low_count_arms
from banditstats.analysis.request import AnalysisKeywords, build_request
from banditstats.calibration.baseline import Baseline, LoggedData, read_baseline
from banditstats.calibration.outcomes import RewardColumn, RewardScaling, create_scaling, match_control
from banditstats.calibration.randomization import infer_scheme
from banditstats.calibration.rates import AddedLift, compute_lift_rates, compute_null_rates
from banditstats.calibration.result import AATests
from banditstats.calibration.runs import CopyRunner
from banditstats.calibration.schemes import Scheme
from banditstats.calibration.summary import AASummary, CopyDesign, LiftedCopies
from banditstats.data.copies import LogRows
from banditstats.data.sources.data_source import DataSource
from banditstats.errors import InputError, Seed, resolve_seed, validate_float, validate_int

DEFAULT_REPETITIONS = 200
_MAX_REPETITIONS = 100_000
# A smaller effect adds at most about 4/n to the variance, and removing noise would thin a heavy tail.
_EFFECT_ALPHA = 0.05


def _list_reward_aliases(data: LoggedData) -> list[str]:
    """Return the columns of the first metric. The first is its value or its numerator."""
    inputs = data.experiment.metrics[0].spec.metric.inputs
    return [data.schema.rewards[metric_input.column].alias for metric_input in inputs]


def _get_reward_column(data: LoggedData, scheme: Scheme) -> RewardColumn:
    schema = data.schema
    is_successes = not schema.dispersion if schema.trials else data.experiment.metrics[0].is_binary
    return RewardColumn(_list_reward_aliases(data)[0], is_successes, scheme.row_block)


def _list_affected_arms(data: LoggedData) -> list[int]:
    """Return the indices of the arms whose effect on the first metric is to be removed."""
    differences = data.experiment.metrics[0].versus_control
    is_affected = differences.pvalue < _EFFECT_ALPHA
    if data.schema.trials:  # totals can only be scaled
        is_affected &= differences.lift.estimate > -1
    return [int(index) for index in np.flatnonzero(is_affected)]


def _remove_effects(data: LoggedData, scheme: Scheme, generator: np.random.Generator) -> LogRows:
    """Return the rows as if all had been in the control, so that an effect is not mistaken for variance."""
    effects = data.experiment.metrics[0]
    rows = data.rows
    for arm_index in _list_affected_arms(data):
        if data.schema.trials:
            factor = 1 / (1 + effects.versus_control.lift.estimate[arm_index])
            is_in_arm = rows.columns["arm"] == arm_index
            scaling = create_scaling(rows, _get_reward_column(data, scheme), arm_index, factor, is_in_arm)
            rows = scaling.apply(rows, generator)
        else:
            rows = match_control(
                rows,
                _list_reward_aliases(data),
                arm_index=arm_index,
                control_index=int(effects.control),
                row_block=scheme.row_block,
                generator=generator,
            )
    return rows


def _choose_variant(data: LoggedData) -> int:
    """Return the index of the first arm other than the control, and if possible not of a mistyped label."""
    experiment = data.experiment
    is_variant = experiment.metrics[0].is_variant
    is_preferred = is_variant & ~find_low_count_arms(experiment.assigned_counts)
    return int((is_preferred if is_preferred.any() else is_variant).argmax())


def _create_lift_scaling(data: LoggedData, rows: LogRows, scheme: Scheme, added: AddedLift) -> RewardScaling:
    """Raise `InputError` if the control's level does not allow the lift."""
    effects = data.experiment.metrics[0]
    column = _get_reward_column(data, scheme)
    level = float(effects.pooled_means[effects.control])
    if not level > 0:
        raise InputError(
            f"lift is relative, but the control's {effects.name} is {level:.3g}. It must be above 0."
        )
    if effects.is_binary and level * (1 + added.lift) > 1:
        raise InputError(
            f"lift={added.lift:g} would take {effects.name} from {level:.1%} to above 100%. The largest"
            f" possible lift is {1 / level - 1:.3g}."
        )
    return create_scaling(rows, column, added.arm_index, 1 + added.lift, np.ones(rows.row_count, bool))


def _describe_lift(data: LoggedData, lift: float, arm_index: int) -> AddedLift:
    experiment = data.experiment
    spec = experiment.metrics[0].spec
    return AddedLift(
        lift=lift,
        arm=experiment.arms[arm_index],
        arm_index=arm_index,
        is_sole_best=len(experiment.arms) > 2 and lift * spec.sign > 0,
        is_exact=not spec.metric.inputs[0].cap,
    )


def _describe_design(baseline: Baseline, scheme: Scheme) -> CopyDesign:
    data = baseline.data
    schema = data.schema
    return CopyDesign(
        unit_kind=scheme.unit_kind,
        unit_count=scheme.unit_count,
        assignment_count=scheme.count_assignments(data.rows),
        unit_column=schema.unit.column if schema.unit else None,
        strata=[field.column for field in schema.strata],
        is_by_time=scheme.is_by_time,
        is_by_propensity=scheme.is_by_propensity,
        is_within_unit=scheme.is_within_unit,
        ignored_columns=baseline.ignored_columns,
        equalized_arms=[data.experiment.arms[index] for index in _list_affected_arms(data)],
    )


def simulate_aa_tests(
    log: DataSource,
    *,
    repetitions: int = DEFAULT_REPETITIONS,
    lift: float = 0.0,
    rng: Seed = None,
    **options: Unpack[AnalysisKeywords],
) -> AATests:
    """Measure the false-winner rate, the coverage and the power of `analyze` on your own log.

    Each copy keeps the log's rewards, without their own effect, and draws the arms again as the log drew
    them: by row, unit, cluster or time block, at the allocation of each time and stratum, or by propensity.

    Args:
        log: As for `analyze`, with one experiment. Its rows are read into memory.
        repetitions: The number of copies.
        lift: If not 0, as many further copies give the first variant this relative change in the first
            metric, such as 0.05 for +5%.
        rng: A seed or a NumPy generator.
        **options: Those of `analyze`. Copies still follow a cluster, time or propensity column that these
            hide from the analysis, and so show what ignoring it costs.

    Returns:
        An `AATests`.

    Raises:
        InputError: If `analyze` would raise it, if the rows are means of single trials, or if the metric
            cannot change by `lift`.

    Examples:
        >>> import banditstats as bs
        >>> result = bs.simulate_aa_tests({"control": (500, 5000), "new": (520, 5000)}, lift=0.2, rng=0)
        >>> result.status, round(result.power, 1)
        ('calibrated', 0.9)
    """
    repetitions = validate_int("repetitions", repetitions, at_least=1, at_most=_MAX_REPETITIONS)
    lift = validate_float("lift", lift, above=-1)
    seed = resolve_seed(rng)
    request = build_request(options)
    if request.options.experiment is not None:
        raise InputError("A/A tests take one experiment. Select it with where, in place of experiment.")
    baseline = read_baseline(log, request, options.get("executor"))
    data = baseline.data
    experiment = data.experiment

    setup_seed, *copy_seeds = np.random.SeedSequence(seed).spawn(repetitions + 1)
    generator = np.random.default_rng(setup_seed)
    scheme = infer_scheme(data.rows, data.schema, data.time_encoding, generator)
    design = _describe_design(baseline, scheme)
    if design.assignment_count == 1:
        raise InputError(
            "The log's arms follow from its times and strata, so every copy would equal it. A/A tests need"
            " arms that ran side by side, or in alternating time blocks."
        )
    rows = _remove_effects(data, scheme, generator)
    runner = CopyRunner(baseline.analyzed_log, baseline.request, rows, scheme, experiment.control)
    alpha = request.settings.alpha
    variant_index = _choose_variant(data)
    lifted = None
    if lift:
        added = _describe_lift(data, lift, variant_index)
        lifted_results = runner.run(copy_seeds, _create_lift_scaling(data, rows, scheme, added))
        lifted = LiftedCopies(added, lifted_results, compute_lift_rates(lifted_results, added, alpha))
    results = runner.run(copy_seeds, None)

    summary = AASummary(
        metrics=[effects.name for effects in experiment.metrics],
        is_binary=experiment.metrics[0].is_binary,
        control=experiment.control,
        variant=experiment.arms[variant_index],
        variant_index=variant_index,
        trial_count=int(rows.trial_counts.sum()),
        confidence_level=request.settings.confidence_level,
        is_monitored=bool(request.settings.monitoring),
        noninferiority=request.settings.noninferiority,
        design=design,
        unresolved_checks=baseline.unresolved_checks,
        results=results,
        rates=compute_null_rates(results, alpha),
        lifted=lifted,
    )
    settings = {**request.given_options, "repetitions": repetitions, "lift": lift or None, "rng": seed}
    return AATests(summary, baseline.origin, settings)
