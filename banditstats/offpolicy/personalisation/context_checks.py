"""Checks on the context columns of `personalise`: identifiers, and leakage of the reward."""

import re
from collections.abc import Collection, Sequence

import numpy as np
lazy import pandas as pd

from banditstats.analysis.checks.findings import Check
from banditstats.arrays import Array
from banditstats.data.names import normalize_name
from banditstats.errors import InputError
from banditstats.offpolicy.personalisation.findings import NoRewardLeakage, RewardLeakage
from banditstats.stats.binning import Binning
from banditstats.stats.context_columns import MAX_CATEGORIES
from banditstats.stats.policy_gain import WeightedSample

_EMAIL_ADDRESS = re.compile(r"[\w+-](?:@|%40)(?!\dx\.)[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2}")  # not logo@2x.png
_IDENTIFIER_FORMAT = re.compile(
    r"[\da-fA-F-]{32,}"  # UUID or hash
    r"|(?:\d{1,3}\.){3}\d{1,3}"  # IPv4 address
    r"|(?:[\da-fA-F]{0,4}:){3,7}[\da-fA-F]{1,4}"  # IPv6 or MAC address
    r"|[+(]\d[\d ().-]{8,}"  # phone number
)
_IDENTIFIER_NAME = re.compile(
    r"(?:user|customer|visitor|member|client|account|patient|subscriber|session|device|cookie)(?:uu)?id"
    r"|id|uid|uuid|guid|username|fullname|customername|email|phonenumber|ipaddress"
)
_MAX_DISTINCT_ROW_RATIO = 0.5
_MAX_DISTINCT_UNIT_RATIO = 0.95

_MIN_CLASS_SIZE = 20
_MAX_AUC = 0.9
# A context that only buyers can have, such as a coupon code, has a modest AUC but almost no false positives.
_MAX_PRECISION = 0.97
_MIN_RECALL = 0.25


def _find_identifier_evidence(binning: Binning, values: Array, unit_count: int | None) -> str | None:
    """Return why a context column is an identifier, without quoting any value, or None if it is not one."""
    if any(_EMAIL_ADDRESS.search(category) for category in binning.categories):
        return "it contains e-mail addresses"
    has_identifier_name = _IDENTIFIER_NAME.fullmatch(normalize_name(binning.name))
    if not binning.is_categorical and not has_identifier_name:
        return None
    column = pd.Series(values)
    distinct_count = column.nunique()
    if distinct_count <= MAX_CATEGORIES:
        return None
    cardinality = f"it has {distinct_count:,} distinct values"
    if has_identifier_name:
        return f"{cardinality} and the name of an identifier"
    if distinct_count > _MAX_DISTINCT_ROW_RATIO * column.count():
        return f"{cardinality} in {column.count():,} non-empty rows"
    if unit_count and distinct_count > _MAX_DISTINCT_UNIT_RATIO * unit_count:
        return f"{cardinality} for {unit_count:,} units"
    if np.mean([bool(_IDENTIFIER_FORMAT.fullmatch(category)) for category in binning.categories]) > 0.5:
        return f"{cardinality} in the format of a UUID, hash, IP address or phone number"
    return None


def reject_identifiers(
    binnings: Sequence[Binning], columns: Collection[Array], unit_ids: Array | None
) -> None:
    """Raise `InputError` for a context that identifies individuals, since rules would print its values."""
    unit_count = None if unit_ids is None else len(pd.unique(unit_ids))
    for binning, values in zip(binnings, columns, strict=True):
        if evidence := _find_identifier_evidence(binning, values, unit_count):
            raise InputError(
                f"The context {binning.name!r} looks like an identifier: {evidence}. Rules on it could"
                " disclose individuals and would not apply to new ones. Remove it from context, or replace it"
                " with a coarser attribute, such as a domain or a region."
            )


def _separates_classes(bins: Array, is_positive: Array, bin_count: int) -> bool:
    """Return whether the bins predict `is_positive` almost exactly, under two-fold cross-validation."""
    fold_index = np.arange(len(bins)) % 2
    keys = (2 * fold_index + is_positive) * bin_count + bins
    counts = np.bincount(keys, minlength=4 * bin_count).reshape(2, 2, bin_count)  # (fold, class, bin)
    smoothed_rates = (counts[:, 1] + is_positive.mean()) / (counts.sum(axis=1) + 1)
    scores = smoothed_rates[::-1].ravel()  # each fold is scored with the other's rates
    negatives = counts[:, 0].ravel()
    positives = counts[:, 1].ravel()
    concordance = (1 + np.sign(scores[:, None] - scores)) / 2
    auc = positives @ concordance @ negatives / positives.sum() / negatives.sum()
    order = np.argsort(-scores, kind="stable")
    true_positives = positives[order].cumsum()
    predicted_positives = (positives + negatives)[order].cumsum()
    has_recall = true_positives >= max(_MIN_RECALL * positives.sum(), _MIN_CLASS_SIZE)
    is_precise = true_positives >= _MAX_PRECISION * predicted_positives
    return bool(auc >= _MAX_AUC or (has_recall & is_precise).any())


def check_reward_leakage(
    sample: WeightedSample, binnings: Sequence[Binning], pre_treatment: Collection[str]
) -> Check:
    """Find contexts that separate zero from non-zero rewards, as those measured after the reward do."""
    baseline = 0 if (sample.rewards == 0).any() else sample.rewards.min()
    is_positive = sample.rewards != baseline
    if is_positive.mean() > 0.5:  # precision is informative only for the minority class
        is_positive = ~is_positive
    leaking_columns = [
        binning.name
        for binning, bins in zip(binnings, sample.bins, strict=True)
        if binning.name not in pre_treatment
        and is_positive.sum() >= _MIN_CLASS_SIZE
        and _separates_classes(bins, is_positive, len(binning))
    ]
    return RewardLeakage(leaking_columns) if leaking_columns else NoRewardLeakage(list(pre_treatment))
