"""The result of `simulate_aa_tests`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from banditstats.calibration import messages
from banditstats.calibration.rates import Status, find_covering, stack_intervals
from banditstats.calibration.runs import CopyResult
from banditstats.calibration.summary import AASummary
from banditstats.data.provenance import Provenance
from banditstats.results import Columns, Result, TextTable, table_property


def _build_copy_columns(results: Sequence[CopyResult], arm_index: int, true_lift: float) -> dict[str, Any]:
    index = (slice(None), 0, arm_index)
    difference = stack_intervals([result.difference for result in results]).select(index)
    lift = stack_intervals([result.lift for result in results]).select(index)
    return {
        "copy": np.arange(len(results)),
        "true_lift": np.full(len(results), true_lift),
        "verdict": np.array([result.status for result in results], object),
        "winner": np.array([result.winner for result in results], object),
        "action": np.array([result.action for result in results], object),
        "difference": difference.estimate,
        "low": difference.low,
        "high": difference.high,
        "lift": lift.estimate,
        "lift_low": lift.low,
        "lift_high": lift.high,
        "pvalue": np.array([result.pvalue[0, arm_index] for result in results]),
        "covers": find_covering(lift if true_lift else difference, true_lift),
    }


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class AATests(Result):
    """How often `analyze` errs on re-randomized copies of a log.

    Attributes:
        details: Every number behind the messages and the report.
        origin: Where the log came from.
        settings: The options that were given, and the seed.
    """

    details: AASummary
    origin: Provenance
    settings: Mapping[str, object]

    exported_attributes = (
        *("status", "false_winner_rate", "coverage", "power", "summary", "copies"),
        *("design", "limits", "settings"),
    )

    @property
    def status(self) -> Status:
        """calibrated, miscalibrated, or inconclusive if most copies cannot have a winner."""
        return self.details.rates.status

    @property
    def false_winner_rate(self) -> float:
        """The proportion of the copies without an effect whose verdict names a winner."""
        return self.details.rates.false_winner.estimate

    @property
    def coverage(self) -> float:
        """The proportion of the first metric's intervals that contain the true effect, `lift` or else 0."""
        return self.details.coverage.estimate

    @property
    def power(self) -> float | None:
        """The proportion of the copies with `lift` in which it is significant. None without `lift`."""
        lifted = self.details.lifted
        return None if lifted is None else lifted.rates.power.estimate

    @table_property
    def summary(self) -> Columns:
        """Each rate with its interval: `rate`, `metric`, `true_lift`, `estimate`, `low`, `high`, `copies`."""
        rows = self.details.list_rates()
        return {
            "rate": [row.name for row in rows],
            "metric": [row.metric for row in rows],
            "true_lift": np.array([row.true_lift for row in rows]),
            "estimate": np.array([row.rate.estimate for row in rows]),
            "low": np.array([row.rate.low for row in rows]),
            "high": np.array([row.rate.high for row in rows]),
            "copies": [row.rate.copy_count for row in rows],
        }

    @table_property
    def copies(self) -> Columns:
        """Each copy's verdict, and its first variant against the control on the first metric."""
        details = self.details
        tables = [_build_copy_columns(details.results, details.variant_index, 0.0)]
        if lifted := details.lifted:
            tables.append(_build_copy_columns(lifted.results, details.variant_index, lifted.added.lift))
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    @property
    def design(self) -> str:
        """How the copies were made."""
        return messages.format_design(self.details)

    @property
    def limits(self) -> list[str]:
        """The errors that these copies cannot show."""
        return messages.list_limits(self.details)

    @property
    def headline(self) -> str:
        """Whether the analysis keeps its error rate on this log, and its power."""
        return messages.format_headline(self.details)

    def build_tables(self) -> list[TextTable]:
        """Return the rates, ready to print."""
        return [messages.format_rate_table(self.details)]

    def remarks(self) -> list[str]:
        """Return any warnings, how the copies were made, and what they cannot show."""
        return [*messages.list_warnings(self.details), self.design, " ".join(self.limits)]
