"""Whether a unit had several events in order."""

import dataclasses
from collections.abc import Sequence

from banditstats.errors import InputError
from banditstats.metrics.count import Occurrence
from banditstats.metrics.events import EventInput
from banditstats.metrics.selection import validate_name
from banditstats.metrics.windows import WindowChoice


@dataclasses.dataclass(frozen=True, repr=False)
class Funnel(Occurrence):
    """The proportion of assigned units that had all of some events, in order.

    In the `reward` of `analyze` it gives a metric for each step: the funnel up to that step. Each is over all
    assigned units, since the arm affects who reaches a step. If the funnel is the first reward, its last step
    comes first and decides. Anywhere else, such as in `guardrails`, it stands for its last step.

    Args:
        steps: Values of the column that the option `event` names. Other events may occur between them.
        window: When all steps must occur, as in `Mean`.
        table: The key in `events` of the table to read.

    Raises:
        InputError: If `steps` is not a list of names.

    Examples:
        >>> import banditstats as bs
        >>> for step in bs.Funnel(["view", "cart", "purchase"], window="7d").list_steps():
        ...     print(step)
        Funnel([view], window='7d')
        Funnel([view, cart], window='7d')
        Funnel([view, cart, purchase], window='7d')
    """

    event = None

    steps: Sequence[str]
    _: dataclasses.KW_ONLY
    window: WindowChoice | None = None
    table: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.steps, str) or not isinstance(self.steps, Sequence) or not self.steps:
            raise InputError(
                f'Funnel takes a list of events, such as ["view", "cart", "purchase"], got {self.steps!r}.'
            )
        steps = tuple(validate_name("Each step of Funnel", step) for step in self.steps)
        object.__setattr__(self, "steps", steps)

    @property
    def event_input(self) -> EventInput:
        """What it reads from each unit's events."""
        if len(self.steps) == 1:
            return dataclasses.replace(self.select_events("any"), event=self.steps[0])
        return dataclasses.replace(self.select_events("steps"), steps=tuple(self.steps))

    def list_steps(self) -> list[Funnel]:
        """Return the funnel up to each step, in order."""
        return [dataclasses.replace(self, steps=self.steps[: index + 1]) for index in range(len(self.steps))]

    def _list_arguments(self) -> dict[str, object]:
        return super()._list_arguments() | {"steps": list(self.steps)}
