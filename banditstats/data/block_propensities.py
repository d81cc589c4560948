"""Propensities for a log without any, in which the allocation was fixed within each block of `strata`."""

import collections

from banditstats.data import sql
from banditstats.data.relation import BLOCK_SEPARATOR, LogRelation
from banditstats.errors import InputError, format_quoted_list

_MAX_CELLS = 2_000  # blocks × arms, since each row is compared with up to that many literals


def _count_trials_by_block(log: LogRelation, block_sql: str) -> dict[str, dict[str, float]]:
    """Return the trials by block and arm, for the combinations that have any."""
    columns = log.aggregate({"block": block_sql, "arm": "arm"}, {"trial_count": "sum(trials)"}, "trials > 0")
    counts: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for block, arm, trial_count in zip(columns["block"], columns["arm"], columns["trial_count"], strict=True):
        counts[block][arm] = counts[block].get(arm, 0) + float(trial_count)
    return counts


def _validate_blocks(log: LogRelation, counts: dict[str, dict[str, float]]) -> None:
    columns = format_quoted_list([field.column for field in log.schema.strata])
    arms = {arm for arm_counts in counts.values() for arm in arm_counts}
    if len(counts) * len(arms) > _MAX_CELLS:
        raise InputError(
            f"strata {columns} has {len(counts):,} strata, and with {len(arms):,} arms an off-policy estimate"
            f" takes at most {_MAX_CELLS // len(arms):,}. Use coarser strata, or log each row's propensity."
        )
    for block, arm_counts in sorted(counts.items()):
        if absent_arms := arms - arm_counts.keys():
            raise InputError(
                f"The stratum {block.replace(BLOCK_SEPARATOR, ' / ')!r} of {columns} has no trials of the arm"
                f" {min(absent_arms)!r}, so its reward there cannot be estimated. Use coarser strata, or"
                " leave the stratum out with where."
            )


def add_block_propensities(log: LogRelation) -> LogRelation:
    """Return the validated `log` with the column `propensity`: each arm's proportion of the row's block.

    Raises:
        InputError: If some block lacks an arm, or there are too many blocks.
    """
    block_sql = log.block_sql
    assert block_sql is not None
    counts = _count_trials_by_block(log, block_sql)
    _validate_blocks(log, counts)
    cases = []
    for block, arm_counts in counts.items():
        block_total = sum(arm_counts.values())
        proportions = {arm: count / block_total for arm, count in arm_counts.items()}
        cases.append(f"WHEN {sql.quote_literal(block)} THEN {sql.map_arm_values(proportions)}")

    def add_column(relation: str) -> str:
        blocks = f"(SELECT *, {block_sql} AS block_label FROM {log.transform(relation)} AS log)"
        return f"(SELECT *, CASE block_label {' '.join(cases)} END AS propensity FROM {blocks} AS blocks)"

    return log.with_transform(add_column)
