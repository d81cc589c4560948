"""Recognize a column that holds the propensity of each row's arm under a name that does not say so."""

from collections.abc import Mapping

import numpy as np

from banditstats.analysis.screening.suspects import Cleared, ColumnFinding, StratumSuspect
from banditstats.analysis.screening.trials import ScreenedTrials
from banditstats.arrays import Array, safe_divide
from banditstats.data.screening.cells import Coding
from banditstats.data.screening.sample import RowSample

_MAX_Z_SCORE = 5  # of an arm's count within a context, against the count that its propensity implies
_MIN_TRIALS_PER_CONTEXT = 30  # on average; with fewer, any numbers would fit


def _is_propensity_given(trials: ScreenedTrials, column: Coding, context: Coding) -> Array:
    """Return, by experiment, whether `column` is the probability of the row's arm given `context`.

    It then has one value for each context and arm, which is that arm's proportion of the context's trials.
    """
    sizes = trials.cells.trials
    is_probability = (column.numbers > 0) & (column.numbers < 1)
    propensities = np.where(is_probability, column.numbers, 0)
    contexts = trials.experiments.split(context.codes)
    context_arms = contexts.split(trials.cells.arm_index)
    has_one_value = context_arms.split(column.codes).count_parts() == context_arms.count_parts()
    has_large_contexts = trials.trial_counts >= _MIN_TRIALS_PER_CONTEXT * contexts.count_parts()

    expected = propensities * contexts.sum_cells(sizes)[contexts.part_index]
    observed = context_arms.sum_cells(sizes)[context_arms.part_index]
    z_scores = safe_divide(np.abs(observed - expected), np.sqrt(expected * (1 - propensities)), np.inf)
    has_matching_counts = trials.experiments.sum_cells(z_scores > _MAX_Z_SCORE) == 0
    return np.asarray(has_one_value & has_large_contexts & has_matching_counts)


def clear_logged_propensities(
    sample: RowSample, trials: ScreenedTrials, findings: Mapping[str, dict[str, ColumnFinding]]
) -> None:
    """Clear each suspect that is the propensity given a suspected stratum, which is tested in its place.

    A propensity identifies the arm, so its own strata would leave nothing to compare.

    Args:
        sample: Has the columns.
        trials: Of `sample`.
        findings: By column and experiment. They are updated in place.
    """
    suspects = [
        name
        for name, by_experiment in findings.items()
        if not all(isinstance(finding, Cleared) for finding in by_experiment.values())
    ]
    for name in suspects:
        coding = sample.columns[name].coding
        if not ((coding.numbers > 0) & (coding.numbers < 1)).any():
            continue
        for context in suspects:
            if context == name:
                continue
            for index in np.flatnonzero(_is_propensity_given(trials, coding, sample.columns[context].coding)):
                experiment = sample.experiments[index]
                context_finding = findings[context].get(experiment)
                if isinstance(context_finding, StratumSuspect) and not context_finding.needs_bins:
                    findings[name][experiment] = Cleared("logged_propensity")
