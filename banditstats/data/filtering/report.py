"""What `where` left out of a log, as plain records."""

from collections.abc import Mapping
from typing import NamedTuple

from banditstats.stats.selection import ArmSelection


class FilterReport(NamedTuple):
    """The effect of `where` on a log.

    Attributes:
        condition: As the user wrote it.
        columns: The header's names of the columns that it reads.
        row_count: All rows. In a log of events, all assignments.
        kept_row_count: Those that meet the condition.
        unknown_row_count: Those left out because an empty cell makes the condition NULL.
        reward_columns: The rewards by whose values it left out rows.
        selections: By experiment, how much of each arm it kept. Empty if it reads only the design.
        is_weighted: Whether `selections` weights trials by inverse propensity.
    """

    condition: str
    columns: tuple[str, ...]
    row_count: int
    kept_row_count: int
    unknown_row_count: int
    reward_columns: tuple[str, ...]
    selections: Mapping[str, ArmSelection]
    is_weighted: bool
