"""The results of `audit`: `Audit` for one agent, and `Audits` for several."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
lazy import pandas as pd

from banditstats.auditing import messages
from banditstats.auditing.fit import GoodnessOfFit
from banditstats.auditing.verdict import Status, Verdict
from banditstats.data.provenance import Provenance
from banditstats.errors import validate_choice
from banditstats.results import Columns, Result, TextTable, table_property
from banditstats.simulation.options import choose_checkpoints

_STATUSES_BY_SEVERITY = ("differs", "undetermined", "agrees")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """Whether a strategy could have made a log's decisions, and with the observed frequencies.

    Attributes:
        verdict: The findings from which the properties and tables are derived.
        settings: The options of the call to `audit`.

    Examples:
        >>> import banditstats as bs
        >>> log = bs.simulate_log(bs.Bernoulli([0.2, 0.6]), bs.UCB1(), horizon=500, rng=1)
        >>> result = bs.audit(log, bs.UCB1())
        >>> result.status, result.n
        ('agrees', 500)
        >>> list(result.log.columns[:4])
        ['time', 'arm', 'reward', 'propensity']
    """

    verdict: Verdict
    settings: Mapping[str, object]

    exported_attributes = ("status", "step", "cause", "n", "arms", "ties", "state", "counts", "settings")

    @property
    def fit(self) -> GoodnessOfFit:
        """The tests of the strategy against the log."""
        return self.verdict.fit

    @property
    def status(self) -> Status:
        """`agrees`, `differs` or `undetermined`."""
        return self.verdict.status

    @property
    def passes(self) -> bool:
        """Whether no decision or count contradicts the strategy, so that `log` has propensities."""
        return self.fit.passes

    @property
    def origin(self) -> Provenance:
        """The source of the log."""
        return self.fit.history.trials.report.provenance

    @property
    def n(self) -> int:
        """The number of decisions in the log."""
        return self.fit.history.row_count

    @property
    def arms(self) -> tuple[str, ...]:
        """The labels of the arms."""
        return self.fit.history.arms

    @property
    def step(self) -> int | None:
        """The step of the first impossible decision within its run, counted from 1."""
        return self.verdict.first_impossible_step

    @property
    def cause(self) -> str | None:
        """The kind of departure that explains a mismatch, if a common one does."""
        diagnosis = self.verdict.diagnosis
        return diagnosis.kind if diagnosis else None

    @property
    def ties(self) -> str | None:
        """The tie rule that fits best: random, first or last."""
        return self.verdict.tie_rule

    @table_property
    def state(self) -> Columns:
        """Each arm's state at the first impossible decision."""
        state = self.verdict.first_impossible_state
        if state is None:
            return {name: [] for name in ("arm", "pulls", "mean", "score", "probability", "played")}
        return {
            "arm": self.arms,
            "pulls": state.pulls,
            "mean": state.means,
            "score": state.scores,
            "probability": state.probabilities,
            "played": np.arange(len(self.arms)) == state.played_arm,
        }

    @table_property
    def counts(self) -> Columns:
        """The observed and expected count of each kind of random choice, and its limits at the log's end."""
        counts = self.fit.counts
        accepted_ranges = [count.test.get_accepted_range() for count in counts]
        return {
            "event": [count.kind for count in counts],
            "arm": [None if count.arm_index is None else self.arms[count.arm_index] for count in counts],
            "trials": [int(count.test.trials[-1]) for count in counts],
            "observed": [int(count.test.observed[-1]) for count in counts],
            "expected": [count.test.expected[-1] for count in counts],
            "low": [low for low, _ in accepted_ranges],
            "high": [high for _, high in accepted_ranges],
            "passed": [count.test.passes for count in counts],
        }

    @table_property
    def cumulative_plays(self) -> Columns:
        """Each arm's number of plays up to each of a series of steps."""
        steps = choose_checkpoints(self.n)
        played_arms = self.fit.history.trials.arm
        play_counts = [
            np.searchsorted(np.flatnonzero(played_arms == arm_index), steps)
            for arm_index in range(len(self.arms))
        ]
        return {
            "arm": np.repeat(self.arms, len(steps)),
            "step": np.tile(steps, len(self.arms)),
            "plays": np.ravel(play_counts),
        }

    @cached_property
    def log(self) -> pd.DataFrame:
        """The decisions with their propensities, as `evaluate` and `replay` read them.

        The index is each row's position in the audited log. After a mismatch the propensities are NaN.
        """
        model = self.fit.model
        trials = model.history.trials
        propensities = model.propensities if self.passes else np.full((len(self.arms), self.n), np.nan)
        columns = {
            "time": model.history.step_indices,
            "arm": pd.array(self.arms, dtype="str").take(trials.arm),
            "reward": trials.reward,
            "propensity": model.select_played(propensities),
        }
        for arm, arm_propensities in zip(self.arms, propensities, strict=True):
            columns[f"propensity_{arm}"] = arm_propensities
        if trials.unit is not None:
            columns["user_id"] = pd.factorize(trials.unit)[0]
        for name, values in trials.context.items():
            columns.setdefault(name, values)
        return pd.DataFrame(columns).set_axis(trials.row_index)

    @property
    def headline(self) -> str:
        """The verdict as text."""
        return messages.format_headline(self.verdict)

    @property
    def text(self) -> str:
        """The verdict, with its cause or with the smallest departure that would have been detected."""
        return self.headline

    def build_tables(self) -> list[TextTable]:
        """Return the state at the first impossible decision and the counts, where they apply."""
        return messages.build_tables(self.verdict)

    def remarks(self) -> list[str]:
        """Return notes on the tie rule and on the logged propensities."""
        return messages.format_remarks(self.verdict)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Audits(Result):
    """An `Audit` for each agent of a log. `result[agent]` returns one, and iteration yields the agents.

    Attributes:
        audits: The audit of each agent, by its label.
        settings: The options of the call to `audit`.

    Examples:
        >>> import pandas as pd
        >>> import banditstats as bs
        >>> log = bs.simulate_log(bs.Bernoulli([0.2, 0.6]), bs.UCB1(), horizon=500, rng=1)
        >>> result = bs.audit(pd.concat([log.assign(agent="web"), log.assign(agent="app")]), bs.UCB1())
        >>> {agent: result[agent].status for agent in result}
        {'app': 'agrees', 'web': 'agrees'}
    """

    audits: Mapping[str, Audit]
    settings: Mapping[str, object]

    exported_attributes = ("status", "audits", "settings")

    def __getitem__(self, agent: object) -> Audit:
        return self.audits[validate_choice("agent", str(agent), self.audits)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.audits)

    def __len__(self) -> int:
        return len(self.audits)

    @property
    def _verdicts(self) -> dict[str, Verdict]:
        return {agent: audit.verdict for agent, audit in self.audits.items()}

    @property
    def worst_audit(self) -> Audit:
        """The audit of the first agent with the most severe status. `plot` draws its figure."""
        return min(self.audits.values(), key=lambda audit: _STATUSES_BY_SEVERITY.index(audit.status))

    @property
    def status(self) -> Status:
        """`agrees` if every agent does, `differs` if any does, and otherwise `undetermined`."""
        return self.worst_audit.status

    @property
    def passes(self) -> bool:
        """Whether no agent's decisions contradict its strategy."""
        return all(audit.passes for audit in self.audits.values())

    @property
    def origin(self) -> Provenance:
        """The source of the log."""
        return next(iter(self.audits.values())).origin

    @cached_property
    def log(self) -> pd.DataFrame:
        """The `log` of every audit, with the agent's label in the column `agent`."""
        return pd.concat(audit.log.assign(agent=agent) for agent, audit in self.audits.items())

    @property
    def headline(self) -> str:
        """The number of agents with each status."""
        return messages.format_agent_headline(self._verdicts)

    @property
    def text(self) -> str:
        """The headline, followed by each agent's verdict."""
        return " ".join([self.headline, *self.remarks()])

    def build_tables(self) -> list[TextTable]:
        """Return a table with a row for each agent."""
        return [messages.build_agent_table(self._verdicts)]

    def remarks(self) -> list[str]:
        """Return each agent's verdict."""
        return messages.format_agent_remarks(self._verdicts)
