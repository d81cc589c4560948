"""Find the candidate columns for one role, from their names and their sampled values."""

import re
from collections.abc import Sequence

from banditstats.data.aliases import ID_COLUMN_PATTERN
from banditstats.data.names import (
    is_arm_like,
    is_control,
    is_primary_alias,
    is_role_alias,
    is_secondary_alias,
    normalize_name,
)
from banditstats.data.schema.column_sample import ColumnSample, ColumnSamples, is_number_or_boolean
from banditstats.data.schema.time_inference import find_time_candidates
from banditstats.errors import ArbitraryChoiceError, InputError, format_quoted_list

# For these roles any column is a candidate. For the others, only a column named by an alias is.
VALUE_INFERRED_ROLES = ("arm", "reward", "time")

_MAX_INFERRED_ARMS = 20  # a column with more distinct values is not inferred as the arm
_MAX_ROWS_PER_INFERRED_UNIT = 20
_MAX_STATUS_WORDS = 2
_EMAIL_ADDRESS_PATTERN = re.compile(r"[^\s@]@[^\s@]+\.[^\W\d_]{2}")


def find_primary_aliases(role: str, columns: Sequence[str]) -> list[str]:
    """Return the `columns` whose name is a primary alias of `role`."""
    return [column for column in columns if is_primary_alias(column, role)]


def _select_secondary_aliases(role: str, samples: ColumnSamples) -> ColumnSamples:
    return {column: sample for column, sample in samples.items() if is_secondary_alias(column, role)}


def _is_id_column(column: str, sample: ColumnSample) -> bool:
    if ID_COLUMN_PATTERN.search(column.casefold()):
        return True
    is_unique = len(sample.values) == len(sample.cells) > _MAX_INFERRED_ARMS
    return is_unique and sample.integers is not None


def _could_hold_rewards(sample: ColumnSample) -> bool:
    """Return whether a column is numeric but for some invalid cells, or for a few words such as "pending"."""
    if sample.is_mostly_numeric:
        return True
    is_number = list(map(is_number_or_boolean, sample.values))
    return sum(is_number) >= 2 and is_number.count(False) <= _MAX_STATUS_WORDS


def _find_measurement_columns(samples: ColumnSamples) -> list[str]:
    """Return the numeric columns that are not ids, with the binary ones first."""
    columns = [
        column
        for column, sample in samples.items()
        if _could_hold_rewards(sample) and not _is_id_column(column, sample)
    ]
    return sorted(columns, key=lambda column: not samples[column].drop_rare_invalid_values().is_binary)


def _can_hold_arms(sample: ColumnSample) -> bool:
    if not 2 <= len(sample.values) <= _MAX_INFERRED_ARMS or sample.is_dated or sample.is_period:
        return False
    # Arm labels are printed in reports, so e-mail addresses must never be inferred as arms.
    return not any(map(_EMAIL_ADDRESS_PATTERN.search, sample.values))


def _has_arm_labels(sample: ColumnSample) -> bool:
    has_control = any(normalize_name(value) == "control" for value in sample.values)
    return has_control or all(map(is_arm_like, sample.values))


def _find_arm_candidates(samples: ColumnSamples) -> list[str]:
    """Prefer columns with typical arm labels, then secondary aliases, then any low-cardinality column."""
    alias_columns = list(_select_secondary_aliases("arm", samples))
    categorical_columns = [column for column, sample in samples.items() if _can_hold_arms(sample)]
    text_columns = [column for column in categorical_columns if not samples[column].is_numeric]
    labelled_columns = [column for column in text_columns if _has_arm_labels(samples[column])]
    if labelled_columns:
        return [column for column in alias_columns if column in labelled_columns] or labelled_columns
    if alias_columns:
        return alias_columns
    numeric_columns = [column for column in categorical_columns if column not in text_columns]
    measurement_columns = [
        column for column in _find_measurement_columns(samples) if column not in text_columns
    ]
    if text_columns and len(measurement_columns) == 1:  # the only measurement must be the reward
        numeric_columns = [column for column in numeric_columns if column not in measurement_columns]
    return text_columns + numeric_columns


def _find_reward_candidates(samples: ColumnSamples) -> list[str]:
    # A stricter test would let invalid or empty cells make another column the reward.
    alias_samples = _select_secondary_aliases("reward", samples)
    return (
        [column for column, sample in alias_samples.items() if _could_hold_rewards(sample)]
        or [column for column, sample in alias_samples.items() if not sample.counts.filled_count]
        or _find_measurement_columns(samples)
    )


def _find_propensity_candidates(samples: ColumnSamples) -> list[str]:
    alias_samples = _select_secondary_aliases("propensity", samples)
    return [column for column, sample in alias_samples.items() if sample.is_probability]


def _can_hold_unit_ids(sample: ColumnSample) -> bool:
    if not sample.cells:  # a table that stays in its database has no sampled values
        return True
    return len(sample.values) > min(_MAX_INFERRED_ARMS, len(sample.cells) / _MAX_ROWS_PER_INFERRED_UNIT)


def _can_hold_sparse_unit_ids(sample: ColumnSample) -> bool:
    """Return whether the filled cells could be ids. If none is sampled, the ids may be in other rows."""
    if not sample.values:
        return sample.is_partial
    return len(sample.values) > max(sum(sample.frequencies.values()) / _MAX_ROWS_PER_INFERRED_UNIT, 1)


def _find_unit_candidates(samples: ColumnSamples) -> list[str]:
    alias_samples = _select_secondary_aliases("unit", samples)
    complete_columns = [column for column, sample in alias_samples.items() if _can_hold_unit_ids(sample)]
    sparse_columns = [column for column, sample in alias_samples.items() if _can_hold_sparse_unit_ids(sample)]
    return complete_columns or sparse_columns


_CANDIDATE_FINDERS = {
    "arm": _find_arm_candidates,
    "reward": _find_reward_candidates,
    "time": find_time_candidates,
    "propensity": _find_propensity_candidates,
    "unit": _find_unit_candidates,
}


def find_candidates(role: str, samples: ColumnSamples) -> list[str]:
    """Return the candidates for a `role` that no primary alias fills, with the most likely first."""
    return _CANDIDATE_FINDERS[role](samples)


def _is_plausible(role: str, column: str, sample: ColumnSample | None) -> bool:
    """Return whether a candidate's name or labels suggest `role`, and not only its type."""
    if is_role_alias(column, role):
        return True
    return role == "arm" and sample is not None and any(map(is_control, sample.values))


def select_single_candidate(
    table_name: str, role: str, candidates: Sequence[str], samples: ColumnSamples | None = None
) -> str:
    """Return the single candidate for `role`.

    Raises:
        InputError: If there are several `candidates`. It is an `ArbitraryChoiceError` if none is plausible,
            so that the command line does not suggest one.
    """
    if len(set(candidates)) == 1:
        return candidates[0]
    samples = samples or {}
    plausible_columns = [column for column in candidates if _is_plausible(role, column, samples.get(column))]
    message = (
        f"{table_name} has several columns that could be the {role}: {format_quoted_list(candidates)}."
        f" Name one with {role}."
    )
    if plausible_columns:
        raise InputError(message, **{role: plausible_columns[0]})
    raise ArbitraryChoiceError(message, **{role: candidates[0]})
