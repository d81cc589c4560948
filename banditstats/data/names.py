"""Matching and ordering of the names of columns, arms and files."""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence

from banditstats.data.aliases import (
    ARM_WORD_PATTERN,
    CONTROL_LABELS,
    PROPENSITY_ARRAY_ALIASES,
    ROLE_ALIASES,
    STEP_ALIASES,
    UNTREATED_WORDS,
)

_DELIMITER_PATTERN = re.compile(r"[\W_]+")


def normalize_name(name: str) -> str:
    """Return `name` casefolded, without spaces and punctuation."""
    return _DELIMITER_PATTERN.sub("", name.casefold())


def _split_at_delimiters(name: str) -> list[str]:
    return _DELIMITER_PATTERN.split(name.casefold())


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a name in snake_case, camelCase or plain text, without accents."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    decomposed = unicodedata.normalize("NFKD", spaced.casefold())
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.findall(r"[^\W_]+", unaccented)


@functools.lru_cache(4_096)
def fold_label(label: str) -> str:
    """Return a label without its case, Unicode form, invisible characters and final full stop or ".0"."""
    normalized = unicodedata.normalize("NFKC", label)
    visible = "".join(character for character in normalized if unicodedata.category(character) != "Cf")
    return " ".join(visible.casefold().split()).removesuffix(".0").removesuffix(".")


def get_natural_sort_key(text: str) -> tuple[list[int | str], str]:
    """Return a sort key under which 'arm 2' comes before 'arm 10'."""
    tokens = re.split(r"([0-9]{1,100})", text.casefold())  # the digit runs have the odd indexes
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], text


@functools.cache
def _normalize_aliases(aliases: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(normalize_name, aliases))


def is_primary_alias(column: str, role: str) -> bool:
    """Return whether the name `column` alone assigns `role`."""
    return normalize_name(column) in _normalize_aliases(ROLE_ALIASES[role].primary)


def is_secondary_alias(column: str, role: str) -> bool:
    """Return whether the name `column` assigns `role` if the column's values fit it."""
    return normalize_name(column) in _normalize_aliases(ROLE_ALIASES[role].secondary)


def is_role_alias(column: str, role: str) -> bool:
    """Return whether `column` is a primary or a secondary alias of `role`."""
    return is_primary_alias(column, role) or is_secondary_alias(column, role)


def is_step_alias(column: str) -> bool:
    """Return whether the name `column` assigns the time if the column's values order the rows."""
    return normalize_name(column) in _normalize_aliases(STEP_ALIASES)


def is_propensity_array_alias(column: str) -> bool:
    """Return whether the name `column` assigns every arm's propensity if the column holds arrays."""
    is_array_alias = normalize_name(column) in _normalize_aliases(PROPENSITY_ARRAY_ALIASES)
    return is_array_alias or is_role_alias(column, "propensity")


@functools.lru_cache(4_096)
def get_control_rank(arm: str) -> int | None:
    """Return the precedence of the label `arm` as a control, where 0 is highest, or None if it has none.

    A label that equals a control label ranks above every label that only contains one.
    """
    arm_words = split_words(arm)
    compact_label = "".join(arm_words)
    for rank, control_label in enumerate(CONTROL_LABELS):
        if compact_label == control_label.replace(" ", ""):
            return rank
    padded_label = f" {' '.join(arm_words)} "
    for rank, control_label in enumerate(CONTROL_LABELS):
        if f" {control_label} " in padded_label:
            return len(CONTROL_LABELS) + rank
    return None


def is_control(arm: str) -> bool:
    """Return whether the label `arm` is or contains a control label."""
    return get_control_rank(arm) is not None


def is_untreated(arm: str) -> bool:
    """Return whether the label `arm` denotes no treatment, as "No e-mail" does.

    Survey answers have the same form, so such a label is no evidence that a column holds arms.
    """
    return _split_at_delimiters(arm)[0] in UNTREATED_WORDS


def is_arm_like(label: str) -> bool:
    """Return whether `label` is a typical arm label, such as "control", "B" or "new variant"."""
    last_words = _split_at_delimiters(label)[-2:]
    return is_control(label) or any(map(ARM_WORD_PATTERN.fullmatch, last_words))


def _get_control_sort_key(arm: str) -> tuple[float, bool]:
    rank = get_control_rank(arm)
    return math.inf if rank is None else rank, not is_untreated(arm)


def find_control_index(arms: Sequence[str]) -> int:
    """Return the index of the arm whose label best matches a control label, or 0 if none does."""
    return arms.index(min(arms, key=_get_control_sort_key))
