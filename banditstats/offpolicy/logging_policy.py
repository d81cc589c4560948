"""What a log shows about the policy that produced it: a fixed split, or propensities that vary."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from banditstats.analysis.checks.findings import Check, SampleRatioMismatch
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.settings import Settings, Split
from banditstats.analysis.summary import LogSummary, summarize_log
from banditstats.arrays import Array, reduce_by_group
from banditstats.data.block_propensities import add_block_propensities
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError
from banditstats.offpolicy.checks import list_failures
from banditstats.stats.propensities import is_constant_propensity


def remove_covariates(log: LogRelation) -> LogRelation:
    """Return `log` without covariates. Contexts are read as covariates, but must not adjust an analysis."""
    return dataclasses.replace(log, schema=dataclasses.replace(log.schema, covariates=()))


def summarize_without_covariates(log: LogRelation, split: Split) -> LogSummary:
    """Return the unadjusted analysis by row."""
    return summarize_log(remove_covariates(log), [], Settings(split=split, per="row"))


def apply_strata(log: LogRelation) -> LogRelation:
    """Return `log`, with each arm's proportion of a stratum as its propensity there if it has strata.

    Raises:
        InputError: If it has both strata and propensities, or a stratum lacks an arm.
    """
    if not log.schema.strata:
        return log
    if log.schema.has_propensity:
        raise InputError(
            f"strata gives propensities to a log without any, but {log.name} has its own. Leave strata out,"
            " or replace the logged propensities with propensity=False."
        )
    return add_block_propensities(log)


def infer_fixed_propensities(log: LogRelation, summary: LogSummary) -> dict[str, float] | None:
    """Return each arm's proportion of the trials as its propensity. None with propensities or strata."""
    if log.schema.has_propensity or log.schema.strata:
        return None
    return dict(zip(summary.arms, summary.row_trials / summary.row_trials.sum(), strict=True))


def validate_fixed_allocation(summary: LogSummary, screen_checks: Sequence[Check]) -> None:
    """Raise `InputError` unless the arms' proportions can stand in for the propensities.

    They cannot if the allocation changes over time, has a sample ratio mismatch, or depends on a column.
    """
    is_fixed = summary.allocation.method == "fixed"
    check = summary.allocation.check
    # A confounder or a selective `where` is the cause of any uneven split that comes with it.
    if is_fixed and (failures := list_failures(screen_checks)):
        raise InputError(format_check(failures[0]))
    if isinstance(check, SampleRatioMismatch):
        raise InputError(format_check(check))
    if not is_fixed or check.status == "fail":
        reason = format_check(check) if is_fixed else "The allocation changes over time."
        raise InputError(
            "Off-policy estimates need propensities or a fixed allocation, and the log has neither, so each"
            f" arm's rows may be a biased sample. {reason} Log each row's propensity."
        )


def has_informative_propensities(arm_index: Array, propensities: Array) -> bool:
    """Return whether some arm's propensity varies or is always 1, which its share of rows cannot show.

    Both arguments are by row. Propensities that are NaN are ignored.
    """
    arm_count = int(arm_index.max(initial=0)) + 1
    lowest = reduce_by_group(np.fmin, arm_index, propensities, arm_count)
    highest = reduce_by_group(np.fmax, arm_index, propensities, arm_count)
    is_varying = ~np.isnan(lowest) & ~is_constant_propensity(lowest, highest)
    return bool((is_varying | (lowest == 1)).any())
