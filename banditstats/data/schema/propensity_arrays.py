"""Read a column of arrays, such as GrowthBook's variation_weights, as every arm's propensity."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.names import get_natural_sort_key
from banditstats.data.options import LogOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.array_elements import build_length_sql, get_element_type, is_array_text
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.schema.fields import Field
from banditstats.data.schema.sample import Sample
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources.source_table import SourceTable, merge_scans
from banditstats.errors import MAX_ARMS, InputError, format_quoted_list
from banditstats.stats.matching import find_decisive_matching

_INDEX_PATTERN = re.compile(r"(0|[1-9]\d{0,3})(\.0)?")
_MAX_MATCHED_ELEMENTS = 50  # the query has a sum for each element, and the matching a solution for each arm
_MIN_PROBABILITY = 1e-6  # bounds the penalty for a single wrong row
_MIN_LOG_LIKELIHOOD_RATIO = 10  # a wrong order leads the right one by this with probability under exp(-10)
_INSPECTED_CELLS = 200
_MAX_SUM_ERROR = 0.05


def _list_inspected_cells(sample: ColumnSample) -> list[str]:
    cells = [cell for cell in sample.cells if cell in sample.values and cell is not None]
    return cells[:: len(cells) // _INSPECTED_CELLS + 1]


def holds_arrays(table: SourceTable, column: str, sample: ColumnSample) -> bool:
    """Return whether `column` has a list type, is nested, or is mostly text such as [0.5, 0.5]."""
    if column in table.nested_columns or get_element_type(sample.sql_type):
        return True
    if not sample.cells:
        return 2 * sample.counts.array_count > sample.counts.filled_count
    cells = _list_inspected_cells(sample)
    return 2 * sum(map(is_array_text, cells)) > len(cells)


def holds_distributions(sample: ColumnSample) -> bool:
    """Return whether the sampled cells are arrays that sum to 1, and that differ between rows."""
    if not is_array_text(next(iter(sample.values), "")) or len(sample.values) < 2:
        return False
    sums = [
        sum(map(float, re.findall(r"\d*\.?\d+(?:[eE]-?\d+)?", cell)))
        for cell in _list_inspected_cells(sample)
    ]
    return bool(abs(np.median(sums) - 1) <= _MAX_SUM_ERROR)


def _build_element_field(column: str, element_index: int) -> Field:
    return Field(column, alias=f"offer_{element_index}", kind="number", element_index=element_index)


def _parse_indexes(labels: Sequence[str], length: int) -> list[int] | None:
    """Return the element of each arm if `labels` count from 0, or can only count from 1. Otherwise None."""
    matches = [match for label in labels if (match := _INDEX_PATTERN.fullmatch(label))]
    if len(matches) < len(labels):
        return None
    numbers = [int(match[1]) for match in matches]
    if min(numbers) == 0:
        return numbers
    return [number - 1 for number in numbers] if max(numbers) == length else None


class _ArmSummary(NamedTuple):
    """The arms as logged, in natural order, with their row counts, and the length of the longest array."""

    labels: list[str]
    row_counts: Array
    length: int

    def drop_rare_labels(self) -> _ArmSummary:
        """Return only the indexes if they cover the array. Any other label is then reported with its row."""
        is_index = [bool(_INDEX_PATTERN.fullmatch(label)) for label in self.labels]
        if sum(is_index) != self.length:
            return self
        return _ArmSummary(
            list(itertools.compress(self.labels, is_index)), self.row_counts[is_index], self.length
        )


@dataclasses.dataclass(frozen=True)
class PropensityArray:
    """A column of arrays in a log.

    Attributes:
        tables: The log.
        sample: Its sampled rows.
        options: `labels`, `experiment` and the options for value formats.
        arm_column: The name of the arm column.
        column: The name of the column of arrays.
    """

    tables: Sequence[SourceTable]
    sample: Sample
    options: LogOptions
    arm_column: str
    column: str

    def _aggregate_by_arm(self, fields: Sequence[Field], aggregates: Mapping[str, str]) -> dict[str, Array]:
        """Return `arm` and `aggregates` over all rows, for the arms that `labels` keeps, in natural order."""
        fields = [Field(self.arm_column, "arm"), *fields]
        tables = [load_columns(table, fields) for table in self.tables]
        backend = self.sample.backend
        query = GroupedQuery({"arm": "arm"}, aggregates, "arm IS NOT NULL")
        with convert_read_errors(tables):
            parser = ValueParser.infer_formats(backend, tables, fields, self.options, self.sample.tables)
            rows = sql.join_balanced(
                "UNION ALL", [parser.build_query(table) for table in merge_scans(tables)]
            )
            columns = query.name_columns(backend.fetch_columns(query.build_sql(rows)))
        labels = columns["arm"].tolist()
        indexes = [index for index, label in enumerate(labels) if label not in self.options.excluded_arms]
        indexes.sort(key=lambda index: get_natural_sort_key(labels[index]))
        return {name: column[indexes] for name, column in columns.items()}

    def _summarize_arms(self) -> _ArmSummary:
        aggregates = {"row_count": "count(*)", "length": f"max({build_length_sql('elements')})"}
        columns = self._aggregate_by_arm([Field(self.column, "elements", may_be_nested=True)], aggregates)
        length = np.nan_to_num(columns["length"].astype(float)).max(initial=0)
        return _ArmSummary(columns["arm"].tolist(), columns["row_count"], int(length))

    def _sum_log_propensities(self, length: int) -> Array:
        """Return the log-likelihood of each arm's rows under each element, with shape (arm, element)."""
        fields = [_build_element_field(self.column, index) for index in range(length)]
        floor = sql.format_double(_MIN_PROBABILITY)
        aggregates = {
            field.alias: f"sum(CASE WHEN offer_0 IS NULL THEN 0 WHEN {field.alias} > {floor}"
            f" THEN ln({field.alias}) ELSE ln({floor}) END)"
            for field in fields
        }
        columns = self._aggregate_by_arm(fields, aggregates)
        return np.column_stack([columns[field.alias] for field in fields])

    def _match_elements(self, arms: _ArmSummary, min_log_likelihood: float = -np.inf) -> list[int] | None:
        """Return the element of each arm, if the assignments rule out every other order."""
        # The order may differ between experiments.
        if self.options.experiment or not len(arms.labels) <= arms.length <= _MAX_MATCHED_ELEMENTS:
            return None
        scores = self._sum_log_propensities(arms.length)
        indexes = find_decisive_matching(scores, _MIN_LOG_LIKELIHOOD_RATIO)
        if indexes is None or scores[np.arange(len(indexes)), indexes].sum() < min_log_likelihood:
            return None
        return indexes

    def _rename_arms(self, labels: Sequence[str]) -> list[str]:
        new_labels = {
            str(old_label): new_label for old_label, new_label in (self.options.labels or {}).items()
        }
        return [str(new_labels.get(label, label)) for label in labels]

    def _build_fields(self, arms: _ArmSummary, indexes: Sequence[int]) -> dict[str, Field]:
        """Return a field for each element, by arm. An arm that was never chosen is named by its index."""
        labels = dict(zip(indexes, self._rename_arms(arms.labels), strict=True))
        is_from_one = arms.labels[0] == str(indexes[0] + 1)
        fields = {}
        for index in range(arms.length):
            [default_label] = self._rename_arms([str(index + is_from_one)])
            label = labels.get(index, default_label)
            if label in fields:
                raise InputError(
                    f"labels gives the name {label!r} to several elements of {self.column!r}. Keep the arms"
                    " apart, or pass propensity=False."
                )
            fields[label] = _build_element_field(self.column, index)
        return fields

    def _raise_ambiguous_order(self, arms: _ArmSummary) -> NoReturn:
        example = {label: str(index) for index, label in enumerate(arms.labels[:2])}
        raise InputError(
            f"The arrays in {self.column!r} of {self.tables[0].name} have {arms.length} elements, and the log"
            f" does not determine which belongs to each of the arms {format_quoted_list(arms.labels)}. Map"
            f" each arm to its index from 0 with labels, as in labels={example!r} if that is their order. To"
            " leave the column unused, pass propensity=False."
        )

    def build_fields(self) -> dict[str, Field]:
        """Return the field of each arm's element, by arm.

        Raises:
            InputError: If the column has no arrays, or the order of the arms is ambiguous.
        """
        arms = self._summarize_arms()
        if not 2 <= arms.length <= MAX_ARMS:
            raise InputError(
                f"The column {self.column!r} of {self.tables[0].name} must hold arrays of 2 to {MAX_ARMS:,}"
                " probabilities, such as [0.5, 0.5]. To leave it unused, pass propensity=False."
            )
        arms = arms.drop_rare_labels()
        indexes = (
            _parse_indexes(arms.labels, arms.length)
            or _parse_indexes(self._rename_arms(arms.labels), arms.length)
            or self._match_elements(arms)
        )
        if indexes is None:
            self._raise_ambiguous_order(arms)
        return self._build_fields(arms, indexes)

    def build_fields_if_predictive(self) -> dict[str, Field]:
        """Return what `build_fields` does if the arrays predict the arm better than a fixed split does."""
        arms = self._summarize_arms()
        fixed_log_likelihood = arms.row_counts @ np.log(arms.row_counts / arms.row_counts.sum())
        indexes = self._match_elements(arms, fixed_log_likelihood + _MIN_LOG_LIKELIHOOD_RATIO)
        return {} if indexes is None else self._build_fields(arms, indexes)
