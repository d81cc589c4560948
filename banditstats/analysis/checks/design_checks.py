"""Merge the findings on a switchback or on reassigned units with the checks that still apply."""

from collections.abc import Sequence

from banditstats.analysis.checks import findings
from banditstats.analysis.checks.allocation import Allocation
from banditstats.analysis.checks.time_findings import SwitchbackBlocks, UnequalBlockTraffic

# These would read a switchback's blocks as units, or its strata as the lack of a time.
_REPLACED_IN_SWITCHBACK = ("split", "units", "drift", "segments")


def _is_switchback(design_checks: Sequence[findings.Check]) -> bool:
    return any(isinstance(check, SwitchbackBlocks) for check in design_checks)


def revise_allocation(allocation: Allocation, design_checks: Sequence[findings.Check]) -> Allocation:
    """Return a fixed allocation for a switchback, with the test of its split if it has one."""
    if not _is_switchback(design_checks):
        return allocation
    check = next((check for check in design_checks if check.check == "split"), design_checks[0])
    return Allocation("fixed", check, differs_by_block=False)


def merge_design_checks(
    checks: list[findings.Check], design_checks: Sequence[findings.Check]
) -> list[findings.Check]:
    """Return `design_checks`, and then those of one experiment's `checks` that they do not replace."""
    if not design_checks:
        return checks
    is_switchback = _is_switchback(design_checks)
    replaced = {check.check for check in design_checks}.union(
        _REPLACED_IN_SWITCHBACK if is_switchback else ()
    )
    merged = list(design_checks)
    for check in checks:
        if is_switchback and isinstance(check, findings.AmbiguousDenominator):
            merged.append(UnequalBlockTraffic((check.per_row.arm, check.per_row.versus), check.rows_per_unit))
        elif check.check not in replaced:
            merged.append(check)
    return merged
