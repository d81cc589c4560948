"""The designs of the segments of each column of `by`, and the check of their splits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.aggregator import create_aggregator
from banditstats.analysis.checks.allocation import check_segment_ratios
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.design import Design, inherit_designs
from banditstats.arrays import Array
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.segments import SegmentPass, aggregate_segment_column


class SegmentColumn(NamedTuple):
    """The segments that one column defines in a batch of experiments.

    Attributes:
        name: The column.
        designs: Their `group_indices` are indices among all segments of the log.
        bin_labels: In increasing order. Empty unless the column is binned.
    """

    name: str
    designs: Sequence[Design]
    bin_labels: Sequence[str] = ()


def create_design_reader(segments: SegmentPass) -> Callable[[Design], list[Design]]:
    """Return a function from a batch of experiments to the designs of their segments."""
    rows = segments.rows
    aggregate = create_aggregator(segments.profile, segments.spec, rows.groups)

    def read_designs(parent: Design) -> list[Design]:
        experiments = {group.experiment for group in parent.rows.groups}
        indices = np.flatnonzero([group.experiment in experiments for group in rows.groups])
        return list(inherit_designs(rows, aggregate, parent, indices)) if len(indices) else []

    return read_designs


def create_segment_reader(profile: LogProfile) -> Callable[[Design], list[SegmentColumn]]:
    """Sum the log by each column of `by`, and return a function from a batch of experiments to those."""
    passes = {
        field.column: aggregate_segment_column(profile, field) for field in profile.log.source.schema.segments
    }
    readers = {name: create_design_reader(column_pass.segments) for name, column_pass in passes.items()}

    def read_segments(parent: Design) -> list[SegmentColumn]:
        return [SegmentColumn(name, readers[name](parent), passes[name].bin_labels) for name in passes]

    return read_segments


def _check_column(parent: Design, column: SegmentColumn, *, names_column: bool) -> list[Check | None]:
    prefix = f"{column.name} = " if names_column else ""
    counts: defaultdict[str, dict[str, Array]] = defaultdict(dict)  # by experiment and segment
    for design in column.designs:
        for group, arm_counts in zip(design.rows.groups, design.assigned_counts, strict=True):
            counts[group.experiment][prefix + group.segment] = arm_counts
    checks: list[Check | None] = []
    for group, arms in zip(parent.rows.groups, parent.rows.arms, strict=True):
        segments = counts[group.experiment]
        table = np.array(list(segments.values()))
        checks.append(check_segment_ratios(arms, list(segments), table) if segments else None)
    return checks


def check_segments(parent: Design, columns: Sequence[SegmentColumn]) -> list[Check | None]:
    """Return, by experiment, the first finding of a segment whose split is unlike that of the whole."""
    # Blocks may have splits of their own, and then so do the segments that go with them.
    if parent.has_blocks or not columns:
        return [None] * len(parent.group_indices)
    checks_by_column = [
        _check_column(parent, column, names_column=len(columns) > 1 or bool(column.bin_labels))
        for column in columns
    ]
    return [next(filter(None, checks), None) for checks in zip(*checks_by_column, strict=True)]
