"""The records that hold the state of a block of repetitions.

A lane is one repetition. Every field is an array with one value per lane, so a loop over lanes reads
contiguous memory and LLVM can prove that two fields do not overlap. Each class declares the fields of one
record, and its NumPy dtype is derived from the annotations. Flags are stored as floats, because a loop that
mixes element widths vectorises poorly.
"""

import functools
import typing
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from banditstats.arrays import Array

VECTOR_SIZE = 8  # floats in an explicit SIMD vector, and context rows that a lane samples in advance
MIN_PULLS = 1e-300  # replaces 0 as a divisor, so that a mean without rewards is 0


class _FieldSpec(NamedTuple):
    scalar_type: type[np.generic]
    leading_shape: tuple[int, ...] = ()
    is_memory: bool = False  # has one row for each number in the memory that the strategy declares


Floats = Annotated[Array, _FieldSpec(np.float64)]
Integers = Annotated[Array, _FieldSpec(np.int64)]
RandomBits = Annotated[Array, _FieldSpec(np.uint64)]
IntegerVectors = Annotated[Array, _FieldSpec(np.int64, leading_shape=(VECTOR_SIZE,))]
MemorySlots = Annotated[Array, _FieldSpec(np.float64, is_memory=True)]


class Record:
    """The declaration of a record, and a typed view of a structured array of such records.

    Kernels index the structured array, and use the class only as the type of an element. Other code wraps
    the whole array: `ArmRecord(state.arms).pulls` is a writable view with shape (arm, lane).
    """

    def __init__(self, records: Array) -> None:
        self._records = records

    def __init_subclass__(cls) -> None:
        for name in typing.get_type_hints(cls):
            setattr(cls, name, _create_field_property(name))


def _create_field_property(name: str) -> property:
    def get_field(view: Record) -> Array:
        return view._records[name]

    def set_field(view: Record, values: Array) -> None:
        view._records[name] = values

    return property(get_field, set_field)


@functools.cache
def create_dtype(record_class: type[Record], lane_count: int, memory_size: int = 0) -> np.dtype:
    """Return the dtype of `record_class` for `lane_count` lanes and `memory_size` memory slots."""
    fields = []
    for name, annotation in typing.get_type_hints(record_class, include_extras=True).items():
        [spec] = annotation.__metadata__
        leading_shape = (memory_size,) if spec.is_memory else spec.leading_shape
        fields.append((name, spec.scalar_type, (*leading_shape, lane_count)))
    return np.dtype((np.record, fields), align=True)


class RecordArray[Element: Record](Protocol):
    """A one-dimensional structured array, as a kernel uses it."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Element: ...


class RewardSums(Record):
    """The sufficient statistics of observed rewards, after any discount or sliding window."""

    pulls: Floats
    total: Floats
    squares: Floats  # Σ(reward − RunConfig.centre)²


class ArmRecord(RewardSums):
    """One arm."""

    plays: Floats  # selections, including those whose reward is pending
    estimate: Floats  # the sample mean, or the prediction of a contextual model
    uncertainty: Floats  # the standard error of that prediction
    inverse_root_pulls: Floats
    is_eliminated: Floats
    is_masked: Floats  # eliminated, or unavailable in this decision
    tie_salt: RandomBits

    # The latest decision
    score: Floats
    weight: Floats  # the unnormalised selection probability before exploration
    redraw_share_sum: Floats  # normalised weights, summed over Monte Carlo redraws of random scores

    # Regret accounting
    true_mean: Floats
    accounted_plays: Floats  # plays whose regret is included in `LaneRecord.regret`

    memory: MemorySlots


class LaneRecord(RewardSums):
    """The totals over all arms, and the values that one pass over the lanes leaves for the next."""

    random_key: RandomBits
    active_arm_count: Floats  # arms that are not masked
    window_update_count: Integers  # rewards that have entered the sliding window
    error_step: Integers  # the step of the first error, counted from 1; 0 without an error
    error_code: Integers

    # Results
    cumulative_reward: Floats
    regret: Floats
    best_plays: Floats  # plays of an arm with the highest true mean
    best_total: Floats  # the expected reward of always playing that arm
    max_regret: Floats  # the regret of always playing the worst arm

    # Statistics over the arms, for `Round`
    best_mean: Floats
    pooled_variance: Floats

    # Sweeps
    is_sweeping: Floats
    needs_slow_visit: Floats  # `visit_arm` returned NaN for the current arm

    # Selection
    uniform_draw: Floats
    tie_bits: RandomBits
    has_drawn: Floats  # a hook has drawn a random number
    score: Floats  # of the current arm
    best_score: Floats
    best_tag: Floats  # the tie-breaking tag of the arm with `best_score`
    total_weight: Floats
    remaining_weight: Floats  # of the softmax draw, after the weights of earlier arms are subtracted
    explore_probability: Floats
    explore_scale: Floats  # active_arm_count / explore_probability
    exploration_arm: Floats  # an index among the active arms, or −1 if the lane does not explore

    # Incremental argmax. A rank is an integer with the same order as a score.
    leader_rank: Integers
    runner_up_rank: Integers  # an upper bound on the ranks of all other arms
    updated_rank: Integers  # of the arm that has just received a reward

    # Reward sampling
    max_true_mean: Floats
    min_true_mean: Floats
    played_true_mean: Floats
    noise: Floats
    row: Integers  # of the current context or log entry
    sampled_row_count: Integers
    log_cursor: Integers  # the next row of a replayed log
    matched_count: Floats  # rows of a replayed log that matched the selected arm

    # The statistics of the arm that has just received a reward
    updated_pulls: Floats
    updated_total: Floats
    updated_mean: Floats
    updated_inverse_root: Floats

    # Contextual regression
    residual_squares: Floats
    noise_variance: Floats
    predicted_mean: Floats  # θ·x
    predicted_variance: Floats  # x'Px
    coefficient_gain: Floats
    covariance_gain: Floats
    upcoming_rows: IntegerVectors

    memory: MemorySlots
    memory_before_sweep: MemorySlots


class DecisionRecord(Record):
    """One decision and its reward."""

    arm: Integers
    row: Integers
    reward: Floats
    propensity: Floats
