"""`RewardTable`: an environment whose rewards are fixed in advance for every arm and round."""

import os
from typing import override

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditstats.data.options import FileOptions
from banditstats.data.sources.data_source import DataSource
from banditstats.data.tables.rewards import read_rewards
from banditstats.environments.base import Environment, Phase, infer_support
from banditstats.environments.samplers import BinaryTableSampler, TableSampler
from banditstats.errors import InputError
from banditstats.results import get_absolute_paths
from banditstats.strategies import draws


class RewardTable(Environment):
    """A table of every arm's reward in every round, which can represent an oblivious adversary.

    Regret is measured against the best fixed arm in hindsight, so it can be negative.

    Args:
        table: A DataFrame, an array or a file, with a row for each round and a column for each arm. A column
            with no name, or named round, step, time, timestamp, date or index, is not an arm.
        decimal: The decimal separator of numbers that are stored as text. By default it is inferred.
        encoding: The file's text encoding. By default it is inferred.
        sheet: The sheet of a workbook.

    Raises:
        InputError: If the table cannot be read, or a reward is missing or not a number.

    Examples:
        >>> import banditstats as bs
        >>> table = bs.RewardTable({"A": [1, 0, 0], "B": [0, 1, 1]})
        >>> log = bs.simulate_log(table, bs.Greedy(), horizon=3, ties="first", rng=1, compiled=False)
        >>> log.reward.tolist()
        [1.0, 0.0, 0.0]
    """

    def __init__(
        self,
        table: DataSource,
        *,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self.input_paths = get_absolute_paths(table)
        self._call_text = _format_call(table, decimal=decimal, encoding=encoding, sheet=sheet)
        if isinstance(table, np.ndarray | dict) or (isinstance(table, list) and np.ndim(table) == 2):
            table = pd.DataFrame(table)
        options = FileOptions(decimal=decimal, encoding=encoding, sheet=sheet)
        self.arms, self.rewards = read_rewards(table, options)
        self.binary, self.support = infer_support(self.rewards)
        sampler_class = BinaryTableSampler if self.binary else TableSampler
        self._sampler = sampler_class(table=self.rewards)
        self._means_by_horizon: dict[int, NDArray[np.float64]] = {}

    def _compute_means(self, horizon: int) -> NDArray[np.float64]:
        """Return each arm's mean over the first `horizon` rounds."""
        round_count = len(self.rewards)
        if horizon > round_count:
            raise InputError(f"horizon must be at most the table's {round_count:,} rounds, got {horizon:,}.")
        if horizon not in self._means_by_horizon:
            self._means_by_horizon[horizon] = self.rewards[:horizon].mean(axis=0)
        return self._means_by_horizon[horizon]

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        return [Phase(first_step=0, sampler=self._sampler, means=self._compute_means(horizon)[:, None])]

    @property
    @override
    def has_random_rewards(self) -> bool:
        return False

    @override
    def compute_hindsight_rewards(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        horizon = steps[-1]
        best_arm = self._compute_means(horizon).argmax()
        return np.cumsum(self.rewards[:horizon, best_arm])[steps - 1]

    def __repr__(self) -> str:
        return self._call_text


def _format_call(table: DataSource, **options: str | None) -> str:
    """Return the constructor call, with a placeholder for an in-memory table."""
    arguments = [repr(str(table)) if isinstance(table, str | os.PathLike) else "table"]
    arguments += [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"RewardTable({', '.join(arguments)})"
