"""The further passes over a log that a design can ask for, each run at most once."""

import functools
from collections.abc import Sequence

from banditstats.analysis.design import Aggregator
from banditstats.arrays import Array
from banditstats.data.aggregation.passes import LogProfile, aggregate_log
from banditstats.data.aggregation.rewriting import select_experiments
from banditstats.data.aggregation.statistics import (
    AggregationSpec,
    ClusterKey,
    GroupKey,
    SufficientStatistics,
    Weighting,
)

# A pass by cluster has about a cell for each row, so a small part of a portfolio gets a pass of its own.
_MIN_SHARED_PASS_PROPORTION = 0.25


def create_aggregator(profile: LogProfile, spec: AggregationSpec, groups: Sequence[GroupKey]) -> Aggregator:
    """Return the further passes for `groups`. Each runs once, and only if some experiment needs it."""

    @functools.cache
    def run_pass(pass_spec: AggregationSpec, experiments: tuple[str, ...] | None) -> SufficientStatistics:
        rows = profile if experiments is None else select_experiments(profile, experiments)
        return aggregate_log(rows, pass_spec, groups)

    def aggregate(
        *,
        by_unit: bool,
        weighting: Weighting = Weighting.NONE,
        clusters: ClusterKey | None = None,
        needed_groups: Array | None = None,
    ) -> SufficientStatistics:
        experiments = None
        is_portfolio = profile.log.source.schema.experiment is not None and not spec.by_segment
        if (
            is_portfolio
            and needed_groups is not None
            and len(needed_groups) < _MIN_SHARED_PASS_PROPORTION * len(groups)
        ):
            experiments = tuple(groups[index].experiment for index in needed_groups)
        return run_pass(spec._replace(by_unit=by_unit, weighting=weighting, clusters=clusters), experiments)

    return aggregate
