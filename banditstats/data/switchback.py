"""The rows of a switchback, with each block of time as a unit."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from banditstats.data import sql
from banditstats.data.aggregation.passes import LogProfile, aggregate_log
from banditstats.data.aggregation.rewriting import (
    build_experiment_filter,
    list_columns,
    rewrite_rows,
    select_experiments,
    select_rows,
)
from banditstats.data.aggregation.statistics import AggregationSpec, ClusterKey, SufficientStatistics
from banditstats.data.aggregation.time_binning import MAX_CELLS
from banditstats.data.relation import BLOCK_SEPARATOR
from banditstats.stats.block_grid import BlockGrid
from banditstats.stats.block_layout import BlockKey, BlockLayout

type RegionSource = Literal["strata", "unit"]

_REGION_SQL = "coalesce(unit::VARCHAR, '(empty)')"


class Schedule(NamedTuple):
    """What the queries on a switchback depend on.

    Attributes:
        grid: The blocks' times, in seconds if the log has dates.
        layout: The strata and the clusters of the blocks.
        region_source: The option whose columns are switched separately. None if all traffic is switched.
    """

    grid: BlockGrid
    layout: BlockLayout
    region_source: RegionSource | None

    @property
    def cluster_key(self) -> ClusterKey:
        """The clusters, on the rows that `number_blocks` gives."""
        layout = self.layout
        return ClusterKey(_build_key_sql(layout.cluster), has_effects=layout.cluster_kind != "block")


class Switch(NamedTuple):
    """A block whose arm differs from that of its region's previous block."""

    experiment: str
    region: str
    block_number: int


def _build_modulo_sql(value: str, modulus: int) -> str:
    """Databases differ on the % of a negative or a floating-point number."""
    return f"({value} - {modulus} * floor({value} / {sql.format_double(modulus)}))" if modulus else value


def _build_key_sql(key: BlockKey) -> str:
    quotient = f"floor({_build_modulo_sql('block_number', key.period)} / {sql.format_double(key.divisor)})"
    return f"({_build_modulo_sql(quotient, key.modulus)})::BIGINT"


def aggregate_by_unit_and_time(
    profile: LogProfile, experiments: Sequence[str], series_count: int
) -> SufficientStatistics:
    """Return the statistics of `experiments` with each unit as a block. `series_count` bounds their cells."""
    statistics = profile.experiments.statistics
    by_unit = rewrite_rows(select_experiments(profile, experiments), strata=[_REGION_SQL])
    max_cell_count = series_count * (statistics.bin_index.max() + 1)
    factor = 2.0 ** math.ceil(math.log2(max(max_cell_count / MAX_CELLS, 1)))
    binning = profile.time_binning
    binning = binning._replace(widths={name: width * factor for name, width in binning.widths.items()})
    first_metric = next(iter(statistics.metrics))
    return aggregate_log(by_unit._replace(time_binning=binning), AggregationSpec((first_metric,)))


def number_blocks(profile: LogProfile, schedule: Schedule, experiments: Sequence[str]) -> LogProfile:
    """Return the timed rows of `experiments` with further columns.

    They are `block_number`, the `block_elapsed` time, the `region` label, and in place of the log's
    `unit` a key of the block in its region and stratum.
    """
    log = profile.log.source
    seconds = f"({profile.time_binning.encoding.seconds_sql} - {sql.format_double(schedule.grid.offset)})"
    length = sql.format_double(schedule.grid.length)
    columns = {column: column for column in list_columns(log) if column != "unit"}
    columns["block_number"] = f"floor({seconds} / {length})::BIGINT"
    columns["block_elapsed"] = f"{seconds} - {length} * floor({seconds} / {length})"
    columns["unit_label"] = _REGION_SQL if schedule.region_source == "unit" else "''"
    condition = f"instant IS NOT NULL AND {build_experiment_filter(log, experiments)}"
    unit_strata = ("unit_label",) if schedule.region_source == "unit" else ()
    label = dataclasses.replace(log, derived_strata=unit_strata).block_sql or "''"
    keys = {
        "*": "*",
        "region": label if schedule.region_source else "''",
        "unit": f"block_number::VARCHAR || ' ' || {label}",
    }
    numbered = rewrite_rows(
        profile,
        before=lambda relation: select_rows(relation, columns, condition),
        after=lambda relation: select_rows(relation, keys),
    )
    return numbered._replace(has_missing_units=False)


def _build_washout_sql(profile: LogProfile, switches: Sequence[Switch], washout: float) -> str:
    experiment = "experiment" if profile.log.source.schema.experiment else "''"
    separator = sql.quote_literal(BLOCK_SEPARATOR)
    key = f"{experiment} || {separator} || region || {separator} || block_number::VARCHAR"
    switch_keys = sql.quote_literals(BLOCK_SEPARATOR.join(map(str, switch)) for switch in switches)
    return f"(block_elapsed < {sql.format_double(washout)} AND ({key}) IN ({switch_keys}))"


def count_washout_rows(numbered: LogProfile, switches: Sequence[Switch], washout: float) -> Mapping[str, int]:
    """Return, by experiment, the rows of `number_blocks` that are within `washout` after a switch."""
    log = numbered.log.source
    keys = {"experiment": "experiment"} if log.schema.experiment else {}
    counts = log.aggregate(keys, {"rows": sql.count_where(_build_washout_sql(numbered, switches, washout))})
    return dict(zip(counts.get("experiment", [""]), map(int, counts["rows"]), strict=True))


def exclude_washout(numbered: LogProfile, switches: Sequence[Switch], washout: float) -> LogProfile:
    """Return the rows of `number_blocks` without those that `count_washout_rows` counts."""
    condition = f"NOT {_build_washout_sql(numbered, switches, washout)}"
    return rewrite_rows(numbered, after=lambda relation: select_rows(relation, {"*": "*"}, condition))


def stratify_blocks(numbered: LogProfile, schedule: Schedule) -> LogProfile:
    """Return the rows of `number_blocks` with the strata of `schedule` in place of time strata."""
    strata = ["unit_label"] if schedule.region_source == "unit" else []
    if schedule.layout.stratum:
        strata.append(_build_key_sql(schedule.layout.stratum))
    binning = numbered.time_binning
    single_bin = binning._replace(widths=dict.fromkeys(binning.widths, math.inf))
    return rewrite_rows(numbered, strata=strata)._replace(time_binning=single_bin)
