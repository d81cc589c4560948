"""The decisions that an audit checks: one or more independent runs, each in time order."""

import itertools
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.tables.contexts import read_contexts
from banditstats.data.trials import Trials
from banditstats.errors import InputError, format_quoted_list
from banditstats.stats.context_columns import normalize_columns
from banditstats.stats.features import FeatureEncoding


class History(NamedTuple):
    """One agent's decisions, sorted by run and then by time.

    Attributes:
        trials: The rows. Their `arm` is an index into `arms`.
        arms: The labels of all arms, including those that were never played.
        run_starts: The index of each run's first row.
        repetition_column: The column that identifies the runs, if there is one.
        features: The encoded contexts, with shape (row, feature), for a contextual strategy.
        agent: The agent's label, if the log was split by agent.
        ambiguous_agent_column: A column that may identify agents, but by which the log was not split.
    """

    trials: Trials
    arms: tuple[str, ...]
    run_starts: Array
    repetition_column: str | None
    features: Array | None = None
    agent: str | None = None
    ambiguous_agent_column: str | None = None

    @property
    def row_count(self) -> int:
        """The number of decisions in all runs."""
        return len(self.trials.arm)

    @property
    def run_slices(self) -> list[slice]:
        """The rows of each run."""
        boundaries = [*self.run_starts.tolist(), self.row_count]
        return [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]

    @property
    def run_lengths(self) -> Array:
        """The number of decisions in each run."""
        return np.diff(self.run_starts, append=self.row_count)

    @property
    def step_indices(self) -> Array:
        """Each decision's zero-based index within its run, with shape (row,)."""
        run_start_by_row = np.repeat(self.run_starts, self.run_lengths)
        return np.asarray(np.arange(self.row_count) - run_start_by_row)

    def take_prefix(self, row_count: int) -> History:
        """Return the first `row_count` rows, or all if there are fewer."""
        return self._replace(
            trials=self.trials.select_rows(np.arange(min(row_count, self.row_count))),
            run_starts=self.run_starts[self.run_starts < row_count],
            features=None if self.features is None else self.features[:row_count],
        )


def add_features(history: History, population: object) -> History:
    """Return `history` with its contexts encoded as features.

    Scales and categories come from the table `population`, or from the log itself if that is None.
    """
    contexts = history.trials.context
    columns = normalize_columns(
        {name: contexts[name] for name in contexts if name != history.repetition_column}
    )
    reference_columns = columns
    if population is not None:
        population_columns = read_contexts(population)
        if missing_names := [name for name in columns if name not in population_columns]:
            raise InputError(
                f"population lacks the context columns {format_quoted_list(missing_names)}. Add them."
            )
        reference_columns = {name: population_columns[name] for name in columns}
    return history._replace(
        features=FeatureEncoding.from_columns(reference_columns).encode(columns, history.row_count)
    )
