"""The first pass by segment, over rows to which a transform adds the column `segment`."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.data.aggregation.passes import LogProfile, aggregate_log
from banditstats.data.aggregation.preprocessing import prepare_segments
from banditstats.data.aggregation.statistics import AggregationSpec, SufficientStatistics
from banditstats.data.aggregation.validation import TOTAL_LABELS
from banditstats.data.names import normalize_name, split_words
from banditstats.data.number_bins import NumberBins, fit_number_bins
from banditstats.data.relation import LogRelation, Query
from banditstats.data.schema.constraints import validate_cardinality
from banditstats.data.schema.fields import Field
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.data.sql import quote_literal

_BIN_COUNT = 5  # quintiles
_MAX_UNBINNED_VALUES = 31  # so that hours and days of the month stay segments of their own
_IDENTIFIER_WORDS = ("id", "code", "zip", "zipcode", "postcode", "key")
_TOTAL_SEGMENT_LABELS = (*TOTAL_LABELS, "all", "overall")


class SegmentPass(NamedTuple):
    """The statistics of the segments' rows, and the profile and specification for further passes."""

    profile: LogProfile
    spec: AggregationSpec
    rows: SufficientStatistics


class ColumnPass(NamedTuple):
    """The pass by one column of `by`. `bin_labels` are in increasing order, and empty without bins."""

    segments: SegmentPass
    bin_labels: Sequence[str]


def aggregate_segments(profile: LogProfile, add_segment: Query, group_count: int) -> SegmentPass:
    """Sum the rows by experiment and the `segment` that `add_segment` adds: about `group_count` groups."""
    segment_profile = profile._replace(log=prepare_segments(profile.log, add_segment, group_count))
    spec = AggregationSpec(tuple(profile.experiments.statistics.metrics), by_segment=True)
    return SegmentPass(segment_profile, spec, aggregate_log(segment_profile, spec))


def _fit_bins(log: LogRelation, field: Field) -> NumberBins | None:
    """Return None for a column whose values are segments. A range of store ids would mean nothing."""
    if any(word in _IDENTIFIER_WORDS for word in split_words(field.column)[-1:]):
        return None
    return fit_number_bins(log, field, bin_count=_BIN_COUNT, max_values=_MAX_UNBINNED_VALUES)


def _validate_segments(log: LogRelation, field: Field, statistics: SufficientStatistics) -> None:
    """Raise `InputError` for too many segments, or for one that is the total of the others."""
    first_metric = next(iter(statistics.metrics.values()))
    cell_totals = np.column_stack([statistics.trial_counts, first_metric.moments.products[:, 0, -1]])
    totals = statistics.sum_by_group(cell_totals)
    for _, members in itertools.groupby(
        enumerate(statistics.groups), key=lambda member: member[1].experiment
    ):
        segments = {index: group.segment for index, group in members}
        validate_cardinality(field._replace(alias="segment"), len(segments))
        for index, name in segments.items():
            if normalize_name(name) not in _TOTAL_SEGMENT_LABELS:
                continue
            other_totals = totals[[other for other in segments if other != index]].sum(axis=0)
            pairs = zip(totals[index], other_totals, strict=True)
            if any(total and math.isclose(total, other_total) for total, other_total in pairs):
                problem = "looks like a row of totals. Remove those rows."
                log.raise_violation(RowConstraint(f"{field.alias} = {quote_literal(name)}", field, problem))


def aggregate_segment_column(profile: LogProfile, field: Field) -> ColumnPass:
    """Sum the rows by the values of `field`, or by quantile bins if they are many numbers."""
    log = profile.log.source
    bins = _fit_bins(log, field)
    segment_count = len(bins.labels) if bins else log.sample_profile.distinct_counts[field.alias]
    validate_cardinality(field._replace(alias="segment"), segment_count)

    def add_segment(relation: str) -> str:
        if bins:
            return bins.add_column(relation, "segment")
        return f"(SELECT *, {field.alias} AS segment FROM {relation} AS unsegmented)"

    experiment_count = len(profile.experiments.statistics.groups)
    segments = aggregate_segments(profile, add_segment, segment_count * experiment_count)
    _validate_segments(log, field, segments.rows)
    return ColumnPass(segments, bins.labels if bins else ())
