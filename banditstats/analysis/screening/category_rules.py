"""The rules for a column that predicts the arm: is it a confounder, or an outcome?"""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.screening.category_table import CategoryTable
from banditstats.analysis.screening.finding_list import FindingList, SignificanceLevels
from banditstats.analysis.screening.profiles import ColumnProfile
from banditstats.analysis.screening.suspects import ClusterSuspect, ColumnFinding, StratumSuspect, TimeSuspect
from banditstats.arrays import Array, safe_divide

# Of the arm's variance. A 60/40 confounder explains 4%, and the outcomes in Hillstrom's test at most 1.2%.
_MIN_OUTCOME_EXPLAINED = 0.03
_EXPLAINED_MARGIN = 2  # standard errors, by which a column must fall short of that floor
_MIN_DECISIVE_EXPLAINED = 0.8  # stratifying by such a column leaves almost nothing to compare
_MIN_CONDITIONAL_RATIO = 0.1  # of the explained variance; binning the reward leaves up to a few percent
# For the association with the reward. An outcome that the arm moves is common, and such an attribute is not.
_OUTCOME_REWARD_ALPHA = 0.005
_ATTRIBUTE_REWARD_ALPHA = 0.1
TRIAGE_ALPHA = 0.005  # in a sample, for a column to be tested on all rows
_MAX_STICKY_TRIALS = 50  # of the average trial's value; larger values can be strata


class CategoryRules(NamedTuple):
    """The rules for one column.

    Attributes:
        table: Its categories.
        profile: Its content.
        levels: Of its tests.
        may_be_state: Whether it may be a running statistic of each arm, and the cells are single rows.
        value_fraction: The proportion of its values that a sparse `table` has.
    """

    table: CategoryTable
    profile: ColumnProfile
    levels: SignificanceLevels
    may_be_state: bool = False
    value_fraction: float = 1

    @property
    def _is_strong(self) -> Array:
        """By experiment, whether the association may reach the floor, within its sampling error."""
        association = self.table.arm_association
        margin = safe_divide(_EXPLAINED_MARGIN, np.sqrt(association.trial_count), 0)
        return np.asarray(np.sqrt(association.explained_variance) + margin >= np.sqrt(_MIN_OUTCOME_EXPLAINED))

    def _follows_reward(self) -> Array:
        conditional = self.table.measure_arm_association_given_reward()
        follows_reward = conditional.pvalue >= self.levels.arm_alpha
        if self.profile.kind != "date":  # under strong drift, the reward nearly determines the date
            min_explained = _MIN_CONDITIONAL_RATIO * self.table.arm_association.explained_variance
            follows_reward |= conditional.explained_variance < min_explained
        if not self.table.is_sparse:
            follows_reward |= self.table.trials.is_reward_determined(self.table.categories)
        return np.asarray(follows_reward)

    def _is_unrelated_to_reward(self) -> Array:
        rewards = self.table.measure_reward_association()
        profile = self.profile
        is_decisive = self.table.arm_association.explained_variance > _MIN_DECISIVE_EXPLAINED
        # Ids and counters are often issued arm by arm.
        is_counter = profile.kind == "number" and profile.is_sequence
        is_lenient = (profile.is_attribute and not is_counter) & ~is_decisive
        return np.asarray(
            self.levels.reward_count * rewards.pvalue
            >= np.where(is_lenient, _ATTRIBUTE_REWARD_ALPHA, _OUTCOME_REWARD_ALPHA)
        )

    def _clear_outcomes(self, findings: FindingList, is_associated: Array) -> None:
        table = self.table
        profile = self.profile
        if self.may_be_state:
            findings.clear(is_associated & table.is_arm_state, "arm_state")
        if not profile.is_trait:
            findings.clear(is_associated & table.is_zero_in_control, "arm_specific")
        findings.clear(is_associated & self._follows_reward(), "follows_reward")
        if profile.is_trait:
            return
        is_weak = is_associated & ~self._is_strong
        findings.clear(is_associated & table.requires_reward, "follows_reward")
        findings.clear(is_associated & table.is_required_for_reward, "reward_precondition")
        if not profile.is_attribute:
            findings.clear(is_weak, "weak_association")
        if not profile.may_be_assignment_time:
            findings.clear(is_weak & table.has_unrewarded_category, "reward_precondition")
            findings.clear(is_associated & self._is_unrelated_to_reward(), "unrelated_to_reward")

    def _add_suspects(self, findings: FindingList, is_associated: Array) -> None:
        table = self.table
        name = self.profile.name
        if table.is_sparse:
            mean_sizes = safe_divide(table.categories.sum_parts(table.sizes**2), table.trials.trial_counts, 0)
            value_counts = table.categories.count_parts() / self.value_fraction
            is_sticky_id = is_associated & (mean_sizes < _MAX_STICKY_TRIALS)
            findings.add(is_sticky_id, lambda index: ClusterSuspect(name, int(value_counts[index])))

        def create_suspect(index: int) -> ColumnFinding:
            explained_variance = float(table.arm_association.explained_variance[index])
            if self.profile.is_sequence and not table.is_sparse:
                return TimeSuspect(name, explained_variance)
            return StratumSuspect(name, explained_variance, needs_bins=table.is_binned)

        findings.add(is_associated, create_suspect)

    def apply(self, findings: FindingList, is_included: Array | bool = True) -> None:
        """Classify the column in those of the included experiments in which it predicts the arm."""
        pvalue = self.table.arm_association.pvalue
        may_be_suspect = (pvalue < TRIAGE_ALPHA) & (self._is_strong | self.profile.is_attribute)
        findings.needs_all_rows |= findings.is_open(is_included & may_be_suspect)
        is_associated = is_included & (pvalue < self.levels.arm_alpha)
        if findings.is_open(is_associated):
            self._clear_outcomes(findings, is_associated)
            self._add_suspects(findings, is_associated)


def may_hide_bias(table: CategoryTable, profile: ColumnProfile) -> bool:
    """Return whether the sample shows an attribute that predicts the reward.

    In a long log, an association with the arm that is too weak for the sample then gives a false winner.
    """
    return profile.is_attribute and bool((table.measure_reward_association().pvalue < TRIAGE_ALPHA).any())
