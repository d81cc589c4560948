"""The analyses of an open log under other readings, with a limit on their number."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence

from banditstats.analysis.pipeline import AnalyzedBatch, ScannedLog, analyze_log
from banditstats.analysis.screening.outcomes import Outcome, index_outcomes
from banditstats.analysis.settings import Settings
from banditstats.data.loader import LogReader
from banditstats.data.reading import Reading
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

MAX_READINGS = 16  # each costs about as much as the analysis itself

type FirstPass = Callable[[LogRelation], ScannedLog]


def _count_trials(batches: Sequence[AnalyzedBatch]) -> float:
    return sum(float(batch.analysis.source.design.assigned_counts.sum()) for batch in batches)


class Reanalyzer:
    """Analyses each reading at most once, for all the experiments of the log."""

    def __init__(
        self, reader: LogReader, first_pass: FirstPass, settings: Settings, baseline: Sequence[AnalyzedBatch]
    ) -> None:
        self._reader = reader
        self._first_pass = first_pass
        self._settings = settings
        self._trial_count = _count_trials(baseline)
        self._results: dict[Reading, Mapping[str, Outcome] | InputError] = {}
        self.baseline = index_outcomes(baseline)

    def _analyze_clusters(self, scanned: ScannedLog) -> list[AnalyzedBatch]:
        """Return the analysis of the same mean as the baseline's, and at the same fraction of its plan."""
        settings = dataclasses.replace(self._settings, per="row")
        batches = analyze_log(scanned, settings)
        if settings.planned_size is None:
            return batches
        planned_clusters = round(settings.planned_size * _count_trials(batches) / self._trial_count)
        return analyze_log(scanned, dataclasses.replace(settings, monitoring=max(planned_clusters, 2)))

    def _analyze(self, reading: Reading) -> Mapping[str, Outcome] | InputError:
        logger.info("Analysing the log again with %s", reading)
        try:
            scanned = self._reader.read(self._first_pass, reading).first_pass_result
            if reading.cluster is not None:
                return index_outcomes(self._analyze_clusters(scanned))
            return index_outcomes(analyze_log(scanned, self._settings))
        except InputError as error:
            return error

    def can_analyze(self, reading: Reading) -> bool:
        """Return whether `reading` has been analysed, or is within the limit of `MAX_READINGS`."""
        return reading in self._results or len(self._results) < MAX_READINGS

    def get_outcome(self, reading: Reading, experiment: str) -> Outcome | InputError:
        """Return the outcome of `experiment` under `reading`, or the error that those options raise."""
        if reading not in self._results:
            self._results[reading] = self._analyze(reading)
        result = self._results[reading]
        return result if isinstance(result, InputError) else result[experiment]
