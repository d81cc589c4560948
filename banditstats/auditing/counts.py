"""Count kinds of random choice in a log, and test each count against its probabilities."""

from typing import Literal, NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.auditing.choice_model import ChoiceModel, keep_first_arm
from banditstats.auditing.thresholds import AUDIT_ALPHA, WEIGHTING_ALPHA
from banditstats.simulation.options import choose_checkpoints
from banditstats.stats.frequencies import FrequencyTest, compare_frequencies

RARE_ARM_PROBABILITY = 0.01

# The values of the column `event` in `Audit.counts`:
#   explores         a play of any non-greedy arm
#   plays            a play of one particular arm while it is not greedy
#   repeats          a play of the previous decision's arm while it is not greedy
#   long shot        a play of an arm whose probability is below RARE_ARM_PROBABILITY
#   first of equals  a tie that goes to the first of the tied arms
type EventKind = Literal["explores", "plays", "repeats", "long shot", "first of equals"]


class EventCount(NamedTuple):
    """The test of one event. `arm_index` is set for the kind "plays"."""

    kind: EventKind
    arm_index: int | None
    test: FrequencyTest


class _Event(NamedTuple):
    """An event that may occur at each decision. Arrays have shape (row,)."""

    kind: EventKind
    is_possible: Array
    has_occurred: Array
    probabilities: Array
    arm_index: int | None = None


def _build_event(model: ChoiceModel, kind: EventKind, arm_mask: Array, is_possible: Array) -> _Event:
    """Return the event that a decision plays one of the arms in `arm_mask`, of shape (arm, row)."""
    return _Event(
        kind=kind,
        is_possible=is_possible,
        has_occurred=model.select_played(arm_mask),
        probabilities=(model.probabilities * arm_mask).sum(axis=0),
    )


def _list_exploration_families(model: ChoiceModel) -> list[list[_Event]]:
    """Return the events that concern non-greedy arms. For sampled scores, the most probable arm is greedy."""
    choices = model.choices
    is_most_probable = model.probabilities == model.probabilities.max(axis=0)
    is_greedy = np.where(choices.is_argmax, model.is_greedy, is_most_probable) & (
        choices.exploration_rate < 1
    )
    is_non_greedy = choices.is_available & ~is_greedy
    exploration = _Event(
        kind="explores",
        is_possible=is_greedy.any(axis=0) & is_non_greedy.any(axis=0),
        has_occurred=~model.select_played(is_greedy),
        probabilities=(model.probabilities * is_non_greedy).sum(axis=0),
    )
    arm_plays = [
        _Event(
            kind="plays",
            is_possible=is_non_greedy[arm_index],
            has_occurred=model.is_played[arm_index],
            probabilities=model.probabilities[arm_index],
            arm_index=arm_index,
        )
        for arm_index in range(len(model.history.arms))
    ]
    is_repeatable = np.roll(model.is_played, 1, axis=1) & is_non_greedy
    repeat = _build_event(model, "repeats", is_repeatable, is_possible=is_repeatable.any(axis=0))
    return [[exploration], arm_plays, [repeat]]


def _list_event_families(model: ChoiceModel) -> list[list[_Event]]:
    """Return the events to test, in families that get equal parts of the significance level.

    No event distinguishes between tied arms, unless the hypothesis declares a tie rule.
    """
    families = _list_exploration_families(model) if model.is_random else []
    if not model.choices.is_argmax.all():
        is_rare = model.probabilities < RARE_ARM_PROBABILITY
        families.append([_build_event(model, "long shot", is_rare, is_possible=is_rare.any(axis=0))])
    if model.hypothesis.ties == "random":
        is_tied = model.has_max_score
        has_exact_tie = (is_tied == model.is_greedy).all(axis=0) & (is_tied.sum(axis=0) > 1)
        is_first = keep_first_arm(is_tied)
        families.append([_build_event(model, "first of equals", is_first, is_possible=has_exact_tie)])
    return families


def count_events(model: ChoiceModel) -> list[EventCount]:
    """Return the test of each event that was possible at some decision. The first is the primary test."""
    history = model.history
    # Runs are interleaved by step. Otherwise their later steps would dilute a departure in the early steps.
    order = np.argsort(history.step_indices, kind="stable") if len(history.run_starts) > 1 else slice(None)
    checkpoints = choose_checkpoints(history.row_count)
    families = _list_event_families(model)
    counts = []
    for family in families:
        for event in family:
            test = compare_frequencies(
                is_possible=(event.is_possible & model.is_checked)[order],
                has_occurred=event.has_occurred[order],
                probabilities=event.probabilities[order],
                checkpoints=checkpoints,
                alpha=(AUDIT_ALPHA - WEIGHTING_ALPHA) / len(families) / len(family),
            )
            if test.trials[-1]:
                counts.append(EventCount(kind=event.kind, arm_index=event.arm_index, test=test))
    return counts
