"""The content model of a report, which both templates render. A table is a `results.TextTable`.

The templates read the fields by name, so a field must be renamed there too.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

lazy import pandas as pd
lazy from matplotlib.axes import Axes

from banditstats.results import TextTable


@dataclasses.dataclass(frozen=True)
class Finding:
    """The conclusion, in a box whose color is set by `tone`: good, neutral, warn or bad."""

    label: str
    text: str
    tone: str = "neutral"


@dataclasses.dataclass(frozen=True)
class Heading:
    """A section heading. With `new_page`, it ends page 1 of the PDF."""

    text: str
    new_page: bool = False


@dataclasses.dataclass(frozen=True)
class Paragraph:
    """A paragraph of plain text."""

    text: str


@dataclasses.dataclass(frozen=True)
class Code:
    """A command or source code, in a monospaced font."""

    text: str


@dataclasses.dataclass(frozen=True)
class Figure:
    """A figure that `plot(result, ax=ax, **options)` draws. The caption says how to interpret it."""

    plot: Callable[..., Axes]
    result: object
    caption: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Facts:
    """A definition list. Each row is a name, a status (pass, warn, fail, skip or empty) and a value."""

    rows: Sequence[tuple[str, str, str]]


@dataclasses.dataclass(frozen=True)
class Tiles:
    """Key figures, side by side. Each tile is a value and its caption."""

    tiles: Sequence[tuple[str, str]]


@dataclasses.dataclass(frozen=True)
class ScorecardRow:
    """One metric of one variant against the control, as text.

    Attributes:
        metric: The name of the metric.
        caption: The label of the variant, and the matured units if some are pending.
        control: The control's mean.
        variant: The variant's mean.
        lift: The relative difference.
        interval: The confidence interval of the lift.
        guardrail: The state of the guardrail, or empty.
        mark: The status that colors that state: pass, warn or fail.
        tone: The color of the lift: good, bad or neutral.
        bar: The lower limit, estimate and upper limit as positions from 0 to 1, with zero lift at 0.5.
    """

    metric: str
    caption: str
    control: str
    variant: str
    lift: str
    interval: str
    guardrail: str
    mark: str
    tone: str
    bar: tuple[float, float, float] | None


@dataclasses.dataclass(frozen=True)
class ScorecardSection:
    """The rows of the metrics that have one role. `title` is empty if there is only one section."""

    title: str
    rows: Sequence[ScorecardRow]


@dataclasses.dataclass(frozen=True)
class Scorecard:
    """Each metric's lift, with a bar for its confidence interval. Long names get a wider column."""

    sections: Sequence[ScorecardSection]
    has_guardrails: bool
    has_long_names: bool
    note: str


Block = Tiles | Scorecard | Finding | Heading | Paragraph | Code | Figure | Facts | TextTable


@dataclasses.dataclass(frozen=True)
class Document:
    """The content of a report. The first block is its finding."""

    title: str
    subtitle: str
    blocks: list[Block]


def truncate_table(table: TextTable, max_rows: int, location: str) -> TextTable:
    """Return the first rows of `table`, with a note that gives the location of the others."""
    if len(table.rows) <= max_rows:
        return table
    note = f"{max_rows:,} of {len(table.rows):,} rows; the rest are {location}. {table.note}"
    return dataclasses.replace(table, rows=table.rows[:max_rows], note=note)


def build_check_list(checks: pd.DataFrame) -> Facts:
    """Return a result's table of checks, with the columns `check`, `status` and `detail`, as a list."""
    return Facts([(row.check.capitalize(), row.status, row.detail) for row in checks.itertuples()])
