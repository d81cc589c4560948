"""Rewrite the rows of a validated log for its further passes."""

import dataclasses
from collections.abc import Mapping, Sequence

from banditstats.data import sql
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.relation import LogRelation, Query


def list_columns(log: LogRelation) -> list[str]:
    """Return the parsed columns that further passes read."""
    derived = ["trials", "instant", *(["propensity"] if log.schema.has_propensity else [])]
    return list(dict.fromkeys([*(field.alias for field in log.parser.fields), *derived]))


def select_rows(relation: str, columns: Mapping[str, str], condition: str = "true") -> str:
    """Return the relation of `columns`, which are SQL by alias, on the rows that meet `condition`."""
    return f"(SELECT {sql.list_aliased(columns)} FROM {relation} AS source_rows WHERE {condition})"


def build_experiment_filter(log: LogRelation, experiments: Sequence[str]) -> str:
    """Return SQL for whether a row belongs to one of `experiments`."""
    return f"experiment IN ({sql.quote_literals(experiments)})" if log.schema.experiment else "true"


def rewrite_rows(
    profile: LogProfile, *, before: Query = str, after: Query = str, strata: Sequence[str] = ()
) -> LogProfile:
    """Return `profile` with other rows. Its thresholds, time bins and statistics stay as they are.

    Args:
        profile: Of a log with times.
        before: Maps the parsed rows, ahead of the log's own transform.
        after: Maps the result of the log's own transform.
        strata: SQL on a row for further columns to stratify by.
    """

    def rewrite(log: LogRelation) -> LogRelation:
        return dataclasses.replace(
            log,
            transform=lambda relation: after(log.transform(before(relation))),
            derived_strata=(*log.derived_strata, *strata),
            executor=None,  # a unit's rows may be in several files
        )

    prepared = profile.log
    return profile._replace(
        log=prepared._replace(source=rewrite(prepared.source), relation=rewrite(prepared.relation))
    )


def select_experiments(profile: LogProfile, experiments: Sequence[str]) -> LogProfile:
    """Return the rows of `experiments`."""
    condition = build_experiment_filter(profile.log.source, experiments)
    return rewrite_rows(profile, before=lambda relation: select_rows(relation, {"*": "*"}, condition))
