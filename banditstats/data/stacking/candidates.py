"""Select the columns that could stack tables, by name and from the sample, so that scans are rare."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from banditstats.data import aliases
from banditstats.data.names import normalize_name
from banditstats.data.relation import LogRelation
from banditstats.data.schema.cell_counts import is_timestamp_type
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.schema.fields import Field
from banditstats.data.schema.lookup import find_matching_columns, list_named_columns, merge_headers
from banditstats.data.schema.roles import MAX_CANDIDATE_COLUMNS
from banditstats.data.stacking.parts import Contrast, PartSums, build_parts_query, is_numbered
from banditstats.errors import InputError

type PartKind = Literal["metric", "experiment"]

_MAX_METRICS = 50  # as many as one analysis takes
_MAX_NUMBERED_METRICS = 5  # more are taken for blocks
_MAX_CHEAP_SCAN_ROWS = 200_000
_MAX_FREQUENCY_RATIO = 2.5  # between equal parts in a sample from a few evenly spaced excerpts
_SAMPLE_CONTRAST = Contrast(min_ratio=1.5, min_z_score=3)  # below what the whole log must show


class Candidate(NamedTuple):
    """A column without a role.

    Attributes:
        field: Reads it as labels.
        named_kind: What its name says that its values are, if anything.
    """

    field: Field
    named_kind: PartKind | None


def _classify_name(log: LogRelation, column: str) -> PartKind | None:
    name = normalize_name(column)
    is_totals = log.schema.trials is not None
    if aliases.EXPERIMENT_COLUMN_PATTERN.fullmatch(name):
        return "experiment"
    if aliases.METRIC_COLUMN_PATTERN.fullmatch(name) and not _has_events(log):
        return "metric"
    if is_totals and aliases.TOTALS_EXPERIMENT_COLUMN_PATTERN.fullmatch(name):
        return "experiment"
    return "metric" if is_totals and aliases.TOTALS_METRIC_COLUMN_PATTERN.fullmatch(name) else None


def _has_events(log: LogRelation) -> bool:
    """Return whether the rewards come from events, so that these rows give only the assignments."""
    return log.options.event is not None or log.options.events is not None


def _list_spare_columns(log: LogRelation) -> dict[str, str]:
    """Return the SQL type of each column that has no role and can be read as labels, by name."""
    tables = log.sample.tables
    table = merge_headers(tables)
    used_names = [
        *(field.column for field in log.schema.fields),
        *log.options.ignore,
        log.options.event or "",
    ]
    used_indexes = {index for name in used_names for index in find_matching_columns(table.header, name)}
    nested_columns = {column for table in tables for column in table.nested_columns}
    types = {
        name: sql_type for table in tables for name, sql_type in zip(table.header, table.types, strict=True)
    }
    used_columns = nested_columns | {table.header[index] for index in used_indexes}
    columns = [column for column in list_named_columns(table) if column not in used_columns]
    return {column: types[column] for column in columns[:MAX_CANDIDATE_COLUMNS] if columns.count(column) == 1}


def _may_vary_outside_sample(log: LogRelation) -> bool:
    """Return whether a column that is constant in the sample is worth a scan of all rows."""
    is_slow_scan = log.is_row_oriented and log.estimated_row_count > _MAX_CHEAP_SCAN_ROWS
    return log.sample.is_partial and not (is_slow_scan and log.sample.is_representative)


def _find_varying_candidates(log: LogRelation, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the `candidates` that have several values in the whole log, from one scan."""
    if not candidates or not _may_vary_outside_sample(log):
        return []
    fields = [candidate.field for candidate in candidates]
    aggregates = {
        f"{function}_{field.alias}": f"{function}({field.raw_text_sql})"
        for field in fields
        for function in ("min", "max")
    }
    try:
        bounds = log.with_extra_fields(fields).aggregate({}, aggregates)
    except InputError:  # a spare column that cannot be decoded must not stop the analysis
        if len(candidates) == 1:
            return []
        return [varying for candidate in candidates for varying in _find_varying_candidates(log, [candidate])]
    return [
        candidate
        for candidate, field in zip(candidates, fields, strict=True)
        if len({*bounds[f"min_{field.alias}"], *bounds[f"max_{field.alias}"]}) > 1
    ]


def _sum_sampled_parts(log: LogRelation, field: Field, sample: ColumnSample) -> PartSums | None:
    """Return the sums of the sampled rows, or None if some sampled file lacks the column."""
    if not log.backend.can_fetch_rows:
        query = build_parts_query(log.schema, field)
        rows = log.row_query.build_union(log.sample.tables, [*log.parser.fields, field])
        return PartSums.from_columns(query.name_columns(log.backend.fetch_columns(query.build_sql(rows))))
    # The cells are at hand, and planning a query for each column would take longer than the analysis.
    reward_column = next(iter(log.schema.rewards.values())).column
    rewards = log.sample.fetch_column_samples([reward_column])[reward_column].numbers
    if len(rewards) != len(sample.cells):
        return None
    is_valid = np.isfinite(rewards)
    trials, *sums = (np.bincount(sample.codes[is_valid], rewards[is_valid] ** power, 1) for power in range(3))
    return PartSums(np.arange(len(trials)), trials[:, None], *sums)


def _has_sampled_contrast(log: LogRelation, field: Field, sample: ColumnSample) -> bool:
    """Return whether the sampled trials could come from parts of one size with very different means."""
    frequencies = sample.frequencies.values()
    is_spread = log.sample.is_representative and log.estimated_row_count > _MAX_CHEAP_SCAN_ROWS
    has_true_frequencies = bool(frequencies) and (is_spread or not sample.is_partial)
    if has_true_frequencies and max(frequencies) > _MAX_FREQUENCY_RATIO * min(frequencies):
        return False
    parts = _sum_sampled_parts(log, field, sample)
    return parts is not None and len(parts.labels) > 1 and parts.has_contrast(_SAMPLE_CONTRAST)


def _may_stack(log: LogRelation, candidate: Candidate, sample: ColumnSample) -> bool:
    """Return whether the sample of a column with several values leaves open that it stacks tables."""
    distinct_count = len(sample.values) or sample.counts.distinct_count
    if candidate.named_kind == "experiment":
        return distinct_count < sample.counts.filled_count
    if distinct_count > _MAX_METRICS:
        return False
    is_numbers = sample.is_mostly_numeric or is_numbered(sample.values)
    if log.schema.trials is not None:
        return bool(candidate.named_kind) or not is_numbers or distinct_count <= _MAX_NUMBERED_METRICS
    if candidate.named_kind:  # numbers under the name `metric` are its values
        return not sample.is_mostly_numeric or normalize_name(candidate.field.column).endswith(("id", "key"))
    return not is_numbers and _has_sampled_contrast(log, candidate.field, sample)


def _is_worth_sampling(log: LogRelation, candidate: Candidate, types: Mapping[str, str]) -> bool:
    sql_type = types[candidate.field.column]
    if candidate.named_kind:
        return True
    is_text = not (is_numeric_type(sql_type) or is_timestamp_type(sql_type) or sql_type.endswith("]"))
    return not _has_events(log) and (is_text or log.schema.trials is not None)


def find_candidates(log: LogRelation) -> list[Candidate]:
    """Return the columns that could divide `log` into metrics or experiments, with the named ones first."""
    types = _list_spare_columns(log)
    candidates = [
        Candidate(Field(column, f"part_{index}", is_optional=True), _classify_name(log, column))
        for index, column in enumerate(types)
    ]
    candidates = [candidate for candidate in candidates if _is_worth_sampling(log, candidate, types)]
    samples = log.sample.fetch_column_samples([candidate.field.column for candidate in candidates])
    selected = []
    constant = []
    for candidate in candidates:
        sample = samples[candidate.field.column]
        distinct_count = len(sample.values) or sample.counts.distinct_count
        if distinct_count > 1 and _may_stack(log, candidate, sample):
            selected.append(candidate)
        elif distinct_count == 1 and (candidate.named_kind or not sample.is_mostly_numeric):
            constant.append(candidate)
    selected += _find_varying_candidates(log, constant)
    return sorted(selected, key=lambda candidate: candidate.named_kind is None)
