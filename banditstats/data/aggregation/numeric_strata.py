"""Bin the stratum columns that are measurements, whose exact values would each have a trial or two."""

import dataclasses
import functools

from banditstats.data.number_bins import NumberBins, fit_number_bins
from banditstats.data.relation import LogRelation

_ROWS_PER_BIN = 100
_MIN_BINS = 5
_MAX_BINS = 100  # the bias within bins falls with the square of their number
_MIN_ROWS_PER_ID = 1.5  # whole numbers that repeat less often cannot identify pairs or blocks


def _is_measurement(bins: NumberBins, row_count: float) -> bool:
    return not bins.is_integer or row_count < _MIN_ROWS_PER_ID * bins.value_count


def bin_numeric_strata(log: LogRelation) -> LogRelation:
    """Return `log` with quantile bins in place of each such column. Totals keep their strata as they are."""
    if log.schema.trials:
        return log
    row_count = log.estimated_row_count
    bin_count = int(min(max(row_count // _ROWS_PER_BIN, _MIN_BINS), _MAX_BINS))
    for field in log.schema.strata:
        if field.alias in log.binned_strata:  # the copies of an A/A test keep the strata of their log
            continue
        bins = fit_number_bins(log, field, bin_count=bin_count, max_values=_MAX_BINS)
        if bins and _is_measurement(bins, row_count):
            alias = f"{field.alias}_bin"
            log = dataclasses.replace(log, binned_strata={**log.binned_strata, field.alias: alias})
            log = log.with_transform(functools.partial(bins.add_column, alias=alias))
    return log
