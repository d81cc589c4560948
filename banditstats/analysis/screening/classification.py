"""Classify every column without a role by its content, as cleared or as a suspect with another reading."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence

from banditstats.analysis.design import Design
from banditstats.analysis.screening.passes import FindingsByExperiment, Screen, ScreenConfig, ScreenResult
from banditstats.analysis.screening.row_order import may_order_be_time
from banditstats.analysis.screening.suspects import (
    Cleared,
    ClusterSuspect,
    ColumnFinding,
    ExperimentScreening,
    RowOrderSuspect,
    StratumSuspect,
    TimeSuspect,
)
from banditstats.analysis.screening.value_rules import MIN_MANY_CLUSTERS
from banditstats.data.relation import LogRelation
from banditstats.data.screening.columns import SpareColumn, TrialUnit, list_spare_columns
from banditstats.data.screening.sample import fetch_row_sample
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

_MAX_COLUMNS_PER_QUERY = 100  # bounds the memory of a sample, and the time to plan its query
_REWARD_CLEARANCES = frozenset((Cleared("unrelated_to_reward"), Cleared("nested_in_arm")))


@dataclasses.dataclass(frozen=True)
class _ScreenRunner:
    """Runs `Screen` on columns of one log."""

    log: LogRelation
    config: ScreenConfig

    def list_further_rewards(self) -> list[_ScreenRunner]:
        """Return a runner for each reward column after the first."""
        schema = self.log.schema
        names = list({field: name for name, field in schema.rewards.items()}.values())[1:]
        runners = []
        for name in names:
            reordered = dataclasses.replace(schema, rewards={name: schema.rewards[name], **schema.rewards})
            log = dataclasses.replace(self.log, schema=reordered)
            runners.append(_ScreenRunner(log, self.config._replace(reward_count=len(names))))
        return runners

    def _run_query(
        self, columns: Sequence[SpareColumn], unit: TrialUnit | None, with_row_order: bool
    ) -> ScreenResult:
        """Return the findings. A column that cannot be decoded is isolated by bisection."""
        try:
            sample = fetch_row_sample(self.log, columns, unit)
            if sample is None:
                return ScreenResult({column.name: {} for column in columns}, {})
            screen = Screen(self.log, sample, unit, self.config)
            return screen.run(columns, with_row_order=with_row_order)
        except InputError:
            if not columns:
                raise
        if len(columns) == 1:
            logger.info("The spare column %r cannot be read", columns[0].name)
            unreadable: FindingsByExperiment = collections.defaultdict(lambda: Cleared("unreadable"))
            # Without the column the query must succeed, or else the log itself has become unreadable.
            return self._run_query([], unit, with_row_order)._replace(columns={columns[0].name: unreadable})
        return self.run(columns, unit, with_row_order=with_row_order, batch_size=(len(columns) + 1) // 2)

    def run(
        self,
        columns: Sequence[SpareColumn],
        unit: TrialUnit | None,
        *,
        with_row_order: bool,
        batch_size: int = _MAX_COLUMNS_PER_QUERY,
    ) -> ScreenResult:
        """Return the findings on `columns`. With `unit`, the rows that share its key are one trial."""
        first_batch, *batches = list(itertools.batched(columns, batch_size, strict=False)) or [()]
        result = self._run_query(first_batch, unit, with_row_order)
        for batch in batches:
            result.columns.update(self._run_query(batch, unit, with_row_order=False).columns)
        return result


def _retest_with_reward(
    runner: _ScreenRunner, columns: Sequence[SpareColumn], unit: TrialUnit | None, result: ScreenResult
) -> None:
    """Test the columns that only the earlier rewards have cleared against the first reward of `runner`."""
    cleared = [
        column
        for column in columns
        if not _REWARD_CLEARANCES.isdisjoint(result.columns[column.name].values())
    ]
    if not cleared:
        return
    for name, new_findings in runner.run(cleared, unit, with_row_order=False).columns.items():
        findings = result.columns[name]
        for experiment, finding in new_findings.items():
            if findings.get(experiment) in _REWARD_CLEARANCES and not isinstance(finding, Cleared):
                findings[experiment] = finding


def _group_by_cluster(columns: Sequence[SpareColumn], result: ScreenResult) -> dict[SpareColumn, list[str]]:
    """Return, for each column, the experiments in which it is the coarsest suspected cluster."""
    clusters = [
        (finding.value_count, experiment, column)
        for column in columns
        for experiment, finding in result.columns[column.name].items()
        if isinstance(finding, ClusterSuspect) and finding.value_count >= MIN_MANY_CLUSTERS
    ]
    clusters.sort(key=lambda cluster: -cluster[0])
    coarsest = {experiment: column for _, experiment, column in clusters}
    experiments = collections.defaultdict(list)
    for experiment, column in coarsest.items():
        experiments[column].append(experiment)
    return experiments


def _list_predicted(findings: FindingsByExperiment, experiments: Sequence[str]) -> list[str]:
    """Return those of `experiments` in which the column is suspected of predicting the arm."""
    return [name for name in experiments if isinstance(findings.get(name), StratumSuspect | TimeSuspect)]


def _retest_by_cluster(runner: _ScreenRunner, columns: Sequence[SpareColumn], result: ScreenResult) -> None:
    """Clear the suspects that do not predict the arm once a suspected cluster is the trial.

    Row by row, every property of the clusters, such as a store's region, seems to predict the arm.
    """
    for cluster, experiments in _group_by_cluster(columns, result).items():
        suspects = [column for column in columns if _list_predicted(result.columns[column.name], experiments)]
        with_row_order = bool(_list_predicted(result.row_order, experiments))
        if not suspects and not with_row_order:
            continue
        retested = runner.run(
            suspects,
            TrialUnit(f"coalesce({cluster.text_sql}, '')", cluster.field),
            with_row_order=with_row_order,
        )
        pairs = [(result.columns[column.name], retested.columns[column.name]) for column in suspects]
        for findings, new_findings in [*pairs, (result.row_order, retested.row_order)]:
            cleared = set(_list_predicted(findings, experiments)) - set(
                _list_predicted(new_findings, experiments)
            )
            findings.update(dict.fromkeys(cleared, Cleared("independent")))


class _Screenings(dict[str, ExperimentScreening]):
    """Builds each experiment's result when it is first read."""

    def __init__(self, result: ScreenResult, fixed_findings: Mapping[str, ColumnFinding]) -> None:
        super().__init__()
        self._result = result
        self._fixed_findings = fixed_findings

    def __missing__(self, experiment: str) -> ExperimentScreening:
        findings = dict(self._fixed_findings)
        for name, by_experiment in self._result.columns.items():
            try:
                findings[name] = by_experiment[experiment]
            except KeyError:  # no trial of the experiment has a reward
                findings[name] = Cleared("constant")
        order = self._result.row_order.get(experiment)
        row_order = RowOrderSuspect(order.explained_variance) if isinstance(order, TimeSuspect) else None
        self[experiment] = ExperimentScreening(findings, row_order)
        return self[experiment]


def _build_config(log: LogRelation, designs: Sequence[Design], control: str | None) -> ScreenConfig:
    is_weighted = {
        group.experiment: design.is_propensity_weighted for design in designs for group in design.rows.groups
    }
    return ScreenConfig(
        is_weighted=lambda experiment: is_weighted.get(experiment, log.schema.has_propensity),
        control=control,
        experiment_count=max(len(is_weighted), 1),
    )


def screen_columns(
    log: LogRelation, designs: Sequence[Design] = (), control: str | None = None
) -> Mapping[str, ExperimentScreening]:
    """Return the classification of the spare columns and the row order, for any experiment's name.

    Args:
        log: An open log, after its first pass.
        designs: Of its experiments. Without them a row is a trial, and any propensities count as weights.
        control: The control arm, if the user named it.

    Raises:
        InputError: If `ignore` names an unknown column.
    """
    spare = list_spare_columns(log.parser.tables, log.schema, log.options)
    fixed_findings = dict.fromkeys(spare.ignored, Cleared("ignored"))
    fixed_findings |= dict.fromkeys(spare.unreadable, Cleared("unreadable"))
    has_time_strata = not designs or any(
        design.is_switchback or design.strata.has_time.any() for design in designs
    )
    with_row_order = may_order_be_time(log, has_time_strata=has_time_strata)
    if not spare.readable and not with_row_order:
        return _Screenings(ScreenResult({}, {}), fixed_findings)

    runner = _ScreenRunner(log, _build_config(log, designs, control))
    has_units = any(design.is_by_unit and not design.is_switchback for design in designs)
    unit = TrialUnit(log.backend.unit_key_sql) if has_units else None
    result = runner.run(spare.readable, unit, with_row_order=with_row_order)
    for reward_runner in runner.list_further_rewards():
        _retest_with_reward(reward_runner, spare.readable, unit, result)
    _retest_by_cluster(runner, spare.readable, result)
    return _Screenings(result, fixed_findings)
