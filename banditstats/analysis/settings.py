"""The validated options of `analyze` that affect estimation and decisions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from banditstats.arrays import Array
from banditstats.data.names import find_control_index, normalize_name
from banditstats.errors import (
    InputError,
    compute_alpha,
    format_quoted_list,
    format_suggestion,
    validate_beta_prior,
    validate_choice,
    validate_float,
    validate_int,
)
from banditstats.stats.sequential import SequentialBoundary

Label = str | int | float
Split = Literal["equal", "fixed"] | Mapping[str, float] | Mapping[int, float] | None
MetricSelection = bool | str | Sequence[str]


def _validate_lift_prior(prior: Sequence[float]) -> tuple[float, float]:
    if np.shape(prior) != (2,):
        raise InputError(
            f"lift_prior must come from fit_prior, or be a mean and an sd such as (0, 0.03), got {prior!r}."
        )
    mean = validate_float("The mean of lift_prior", prior[0], above=-1)
    return mean, validate_float("The sd of lift_prior", prior[1], above=0)


def validate_split_weights(split: Mapping[Any, float]) -> dict[str, float]:
    """Return the positive weight of each arm, by its label as text."""
    return {
        str(arm): validate_float(f"The split weight of {arm!r}", weight, above=0)
        for arm, weight in split.items()
    }


def _validate_split(split: Split) -> Split:
    if split is None or (isinstance(split, str) and split in ("equal", "fixed")):
        return split
    if isinstance(split, str) or not hasattr(split, "items") or not len(split):
        raise InputError(f'split must be "equal", "fixed" or a dict of arm to weight, got {split!r}.')
    return validate_split_weights(split)


def _validate_noninferiority(loss: float | None) -> float | None:
    return None if loss is None else validate_float("noninferiority", loss, above=0, below=1)


def _validate_monitoring(monitoring: bool | int) -> bool | int:
    return (
        bool(monitoring) if monitoring in (0, 1, None) else validate_int("monitoring", monitoring, at_least=2)
    )


def _match_metric_names(option: str, requested: MetricSelection, names: Sequence[str]) -> set[str]:
    """Return the metrics out of `names` that `requested` lists, in any letter case."""
    if not isinstance(requested, str | Sequence):
        return set()
    by_key = {normalize_name(name): name for name in names}
    return {
        name
        if name in names
        else by_key.get(normalize_name(name)) or validate_choice(f"metric to {option}", name, names)
        for name in ([requested] if isinstance(requested, str) else requested)
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """`analyze` documents the fields."""

    control: Label | None = None
    split: Split = None
    per: Literal["row", "unit"] | None = None
    margin: float | None = None
    noninferiority: float | None = None
    prior: tuple[float, float] | None = None
    lift_prior: tuple[float, float] | None = None
    monitoring: bool | int = False
    minimize: MetricSelection = False
    maximize: MetricSelection = False
    confidence_level: float = 0.95

    def __post_init__(self) -> None:
        compute_alpha(self.confidence_level)
        validated = {
            "split": _validate_split(self.split),
            "per": self.per and validate_choice("per", self.per, ("row", "unit")),
            "margin": None if self.margin is None else validate_float("margin", self.margin, above=0),
            "noninferiority": _validate_noninferiority(self.noninferiority),
            "prior": None if self.prior is None else validate_beta_prior(self.prior),
            "lift_prior": None if self.lift_prior is None else _validate_lift_prior(self.lift_prior),
            "monitoring": _validate_monitoring(self.monitoring),
        }
        for name, value in validated.items():
            object.__setattr__(self, name, value)

    @property
    def alpha(self) -> float:
        """The error rate of all intervals."""
        return compute_alpha(self.confidence_level)

    @property
    def planned_size(self) -> int | None:
        """The planned number of trials in all arms, under monitoring."""
        return None if isinstance(self.monitoring, bool) else self.monitoring

    @property
    def planned_weights(self) -> dict[str, float]:
        """The arms and weights of a split that names them."""
        return (
            {str(arm): weight for arm, weight in self.split.items()}
            if isinstance(self.split, Mapping)
            else {}
        )

    def create_boundary(self, trial_counts: Array) -> SequentialBoundary:
        """Return the boundary of experiments that have `trial_counts` so far."""
        information_fraction = trial_counts[:, None] / self.planned_size if self.planned_size else None
        return SequentialBoundary(self.alpha, bool(self.monitoring), information_fraction)

    def resolve_directions(self, names: Sequence[str]) -> dict[str, int]:
        """Return −1 for each metric in `minimize` and +1 for each in `maximize`; others are absent.

        True stands for every metric that the other option does not name.
        """
        minimized = _match_metric_names("minimize", self.minimize, names)
        maximized = _match_metric_names("maximize", self.maximize, names)
        minimizes_rest = not isinstance(self.minimize, str | Sequence) and bool(self.minimize)
        maximizes_rest = not isinstance(self.maximize, str | Sequence) and bool(self.maximize)
        conflicts = names if minimizes_rest and maximizes_rest else sorted(minimized & maximized)
        if conflicts:
            raise InputError(
                f"Both minimize and maximize name {format_quoted_list(conflicts)}. Keep one direction."
            )
        directions = {}
        if minimizes_rest or maximizes_rest:
            directions = dict.fromkeys(names, -1 if minimizes_rest else 1)
        return directions | dict.fromkeys(minimized, -1) | dict.fromkeys(maximized, 1)

    def find_control(self, arms: Sequence[str]) -> int:
        """Return the index of the named control if it is in `arms`, else of one with a usual name, else 0."""
        if self.control is not None and str(self.control) in arms:
            return arms.index(str(self.control))
        return find_control_index(arms)

    def validate_control(self, arms: Sequence[str]) -> None:
        """Raise `InputError` if `control` is not among the `arms` of the whole log."""
        if self.control is not None and (name := str(self.control)) not in arms:
            raise InputError(f"The control {name!r} is not an arm of the log.{format_suggestion(name, arms)}")
