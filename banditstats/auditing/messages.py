"""The text and the tables that describe an audit's verdict."""

from collections.abc import Mapping

import numpy as np

from banditstats import formatting as fmt
from banditstats.auditing.counts import RARE_ARM_PROBABILITY, EventCount
from banditstats.auditing.diagnosis import Diagnosis
from banditstats.auditing.fit import GoodnessOfFit
from banditstats.auditing.verdict import DecisionState, Verdict
from banditstats.results import TextTable
from banditstats.strategies.records import FORCED_SCORE_THRESHOLD

_TIE_RULE_DESCRIPTIONS = {"random": "at random", "first": "to the first arm", "last": "to the last arm"}
_CLOCK_DESCRIPTIONS = {
    1: 't counts the current step. If that is intended, pass clock="current"',
    0: 't counts only the completed plays. If that is intended, pass clock="completed"',
    -1: "t is one less than the number of completed plays",
}
_EVENT_DESCRIPTIONS = {
    "explores": "plays of a non-greedy arm",
    "repeats": "repeats of the previous arm while it was not greedy",
    "long shot": f"plays of an arm with a probability under {RARE_ARM_PROBABILITY:.0%}",
    "first of equals": "ties that went to the first arm",
}


def _format_event(fit: GoodnessOfFit, count: EventCount) -> str:
    """Return what `count` counts, as a plural noun phrase."""
    if count.arm_index is None:
        return _EVENT_DESCRIPTIONS[count.kind]
    description = f"plays of {fmt.format_arm(fit.history.arms[count.arm_index])}"
    has_greedy_arm = fit.counts[0].kind == "explores"
    return f"{description} while it was not greedy" if has_greedy_arm else description


def format_event_label(fit: GoodnessOfFit, count: EventCount) -> str:
    """Return what `count` counts, as the label of a table row or an axis."""
    description = _format_event(fit, count)
    return description[0].upper() + description[1:]


def _format_accepted_range(count: EventCount, checkpoint_index: int = -1) -> str:
    min_count, max_count = count.test.get_accepted_range(checkpoint_index)
    return f"{min_count:,} to {max_count:,}"


def _format_observed_count(fit: GoodnessOfFit, count: EventCount, checkpoint_index: int = -1) -> str:
    step_count = count.test.steps[checkpoint_index]
    subject = (
        "It has" if step_count == fit.history.row_count else f"Its earliest {step_count:,} decisions have"
    )
    observed = count.test.observed[checkpoint_index]
    expected = fmt.format_number(count.test.expected[checkpoint_index])
    return f"{subject} {observed:,.0f} {_format_event(fit, count)}, where {expected} were expected"


def _format_diagnosis(fit: GoodnessOfFit, diagnosis: Diagnosis) -> str:
    """Return a clause that describes how the program departs from the hypothesis of `fit`."""
    hypothesis = diagnosis.hypothesis
    arms = fit.history.arms
    clock = _CLOCK_DESCRIPTIONS[hypothesis.clock_offset]
    clock_suffix = "" if hypothesis.clock_offset == fit.hypothesis.clock_offset else f", and {clock}"
    if diagnosis.kind == "constant" and hypothesis.strategy.parameters.get("epsilon") == 0:
        return "it never explores"
    if isinstance(hypothesis.unexplored_arm, int):
        return f"exploration omits {fmt.format_arm(arms[hypothesis.unexplored_arm])}"
    descriptions = {
        "constant": f"it has another constant, as in {hypothesis.strategy!r}{clock_suffix}",
        "logarithm": f"its logarithm has the base {hypothesis.log_base}, and not e{clock_suffix}",
        "clock": f"its clock is off by one: {clock}",
        "clipping": (
            f"it clips probabilities at a floor of {hypothesis.clip_floor:g} and renormalises them, which"
            f" leaves each arm at least {fmt.format_proportion(diagnosis.min_clipped_probability)}"
        ),
        "ties": "it has another tie rule. Omit ties to accept any",
        "exploration": (
            f"exploration omits the greedy arm, which is equivalent to exploring {len(arms)}/{len(arms) - 1}"
            " times as often"
        ),
        "batch": f"it updates in batches. If that is intended, pass batch={hypothesis.batch}",
        "delay": f"its rewards are delayed. If that is intended, pass delay={hypothesis.delay}",
        "warmup": f"it has a warm-up phase. If that is intended, pass warmup={hypothesis.warmup}",
        "minimizes": "it minimizes the reward",
        "weights": "it does not divide rewards by their probabilities",
        "rounding": f"it rounds its scores. If that is intended, pass tolerance={hypothesis.tolerance:.1g}",
    }
    return descriptions[diagnosis.kind]


def _format_impossible_decision(verdict: Verdict, state: DecisionState) -> str:
    history = verdict.fit.history
    location = f"step {verdict.first_impossible_step:,}"
    if history.repetition_column:
        run_label = history.trials.context[history.repetition_column][verdict.first_impossible_row]
        run_text = run_label if isinstance(run_label, str) else f"{run_label:g}"
        location += f" of {history.repetition_column} {run_text}"
    expected_arms = [fmt.format_arm(history.arms[arm_index]) for arm_index in state.most_probable_arms]
    expected_text = (
        expected_arms[0] if len(expected_arms) == 1 else f"one of {fmt.format_list(expected_arms)}"
    )
    impossible_count = verdict.fit.is_impossible.sum()
    verb = "is" if impossible_count == 1 else "are"
    return (
        f"At {location} it played {fmt.format_arm(history.arms[state.played_arm])}, where the strategy plays"
        f" {expected_text}. In all, {impossible_count:,} of {fmt.format_count(history.row_count, 'decision')}"
        f" {verb} impossible."
    )


def _format_evidence(verdict: Verdict) -> str:
    """Return the test result that rejects the strategy."""
    fit = verdict.fit
    if state := verdict.first_impossible_state:
        return _format_impossible_decision(verdict, state)
    if not fit.failed_counts:
        return "Its choices are thousands of times more likely if rewards are not weighted."
    count = fit.failed_counts[0]
    checkpoint_index = int(np.flatnonzero(count.test.is_outside_limits)[-1])
    return (
        f"{_format_observed_count(fit, count, checkpoint_index)} and the limits are"
        f" {_format_accepted_range(count, checkpoint_index)}."
    )


def _format_cause(verdict: Verdict) -> str:
    fit = verdict.fit
    diagnosis = verdict.diagnosis
    if diagnosis is None:
        return "None of the common causes fits."
    covers_log = diagnosis.row_count == fit.history.row_count
    scope = "every decision" if covers_log else f"the first {diagnosis.row_count:,} decisions"
    if diagnosis.alternative:
        return (
            f"Two causes fit {scope}, and the log cannot distinguish them. Either"
            f" {_format_diagnosis(fit, diagnosis)}. Or {_format_diagnosis(fit, diagnosis.alternative)}."
        )
    return f"One cause fits {scope}: {_format_diagnosis(fit, diagnosis)}."


def _format_sensitivity(fit: GoodnessOfFit) -> str:
    """Return the smallest departure that the audit would have detected."""
    if fit.model.is_random and fit.counts:
        count = fit.counts[0]
        return (
            f"{_format_observed_count(fit, count)}; only a count outside {_format_accepted_range(count)}"
            " would have failed."
        )
    return f"One wrong choice among {fit.informative_decision_count:,} would have failed."


def format_headline(verdict: Verdict) -> str:
    """Return the status, with its evidence and cause or with the sensitivity of the audit."""
    fit = verdict.fit
    label = fit.hypothesis.strategy.label
    decisions = fmt.format_count(fit.history.row_count, "decision")
    match verdict.undetermined_reason:
        case "low_power":
            return (
                f"Nothing contradicts {label}, but a test on {decisions} has little power."
                f" {_format_sensitivity(fit)} Log a longer run."
            )
        case "unknown_scaling":
            return (
                f"The log does not match {label} on contexts that are scaled as in the log itself. The"
                " program may have scaled them by another table: pass that as population."
            )
        case "numerical_instability":
            return (
                f"{label} cannot be replayed as far as step {fit.rows_until_rejection:,}, where the log"
                " departs from it: its updates depend on its own probabilities, so rounding errors grow. Log"
                " each decision's propensity in full precision."
            )
    if fit.passes:
        arm_count = len(fit.history.arms)
        sensitivity = _format_sensitivity(fit)
        return f"The log agrees with {label} over {decisions} among {arm_count:,} arms. {sensitivity}"
    return f"The log differs from {label}. {_format_evidence(verdict)} {_format_cause(verdict)}"


def _format_score(score: float, is_deterministic: bool) -> str:
    if score > FORCED_SCORE_THRESHOLD:
        return "must be tried"
    return fmt.format_number(score, digits=7) if is_deterministic else fmt.MISSING


def _build_state_table(verdict: Verdict, state: DecisionState) -> TextTable:
    is_deterministic = not verdict.fit.hypothesis.strategy.traits.has_probability_formula
    rows = [
        [
            arm,
            fmt.format_number(float(state.pulls[arm_index])),
            fmt.format_number(float(state.means[arm_index]), digits=5),
            _format_score(float(state.scores[arm_index]), is_deterministic),
            fmt.format_proportion(float(state.probabilities[arm_index])),
            "played" if arm_index == state.played_arm else "",
        ]
        for arm_index, arm in enumerate(verdict.fit.history.arms)
    ]
    return TextTable(
        title=f"The state at step {verdict.first_impossible_step:,}",
        header=["Arm", "Pulls", "Mean", "Score", "Probability", "Log"],
        rows=rows,
    )


def _build_count_table(fit: GoodnessOfFit) -> TextTable:
    rows = [
        [
            format_event_label(fit, count),
            f"{count.test.observed[-1]:,.0f}",
            fmt.format_number(count.test.expected[-1]),
            _format_accepted_range(count),
            "ok" if count.test.passes else "DIFFERS",
        ]
        for count in fit.counts
    ]
    return TextTable(
        title="Counts",
        header=["Choice", "Log", "Expected", "Allowed", "Result"],
        rows=rows,
        note="The greedy arm is the most probable arm of a step. The limits apply throughout the log.",
        text_columns=(0, 4),
    )


def build_tables(verdict: Verdict) -> list[TextTable]:
    """Return the state at the first impossible decision and the event counts, where they apply."""
    tables = []
    if state := verdict.first_impossible_state:
        tables.append(_build_state_table(verdict, state))
    if verdict.fit.counts and verdict.undetermined_reason in (None, "low_power"):
        tables.append(_build_count_table(verdict.fit))
    return tables


def format_remarks(verdict: Verdict) -> list[str]:
    """Return the inferred tie rule and a warning about incorrect logged propensities, where they apply."""
    remarks = []
    if verdict.tie_rule and verdict.status == "agrees":
        remarks.append(f"Its ties go {_TIE_RULE_DESCRIPTIONS[verdict.tie_rule]}.")
    if mismatch := verdict.propensity_mismatch:
        remarks.append(
            f"{mismatch.row_count:,} logged propensities are not the strategy's: decision"
            f" {mismatch.first_row_number:,} has {fmt.format_number(mismatch.logged)}, expected"
            f" {fmt.format_number(mismatch.expected)}. Analyse the audit's log instead."
        )
    return remarks


def format_agent_headline(verdicts: Mapping[str, Verdict]) -> str:
    """Return the number of agents with each status. `verdicts` maps agents to their verdicts."""
    statuses = [verdict.status for verdict in verdicts.values()]
    counts = ", ".join(f"{status}: {statuses.count(status)}" for status in sorted(set(statuses)))
    return f"The log has {fmt.format_count(len(statuses), 'agent')}, each audited separately ({counts})."


def build_agent_table(verdicts: Mapping[str, Verdict]) -> TextTable:
    """Return a table with a row for each agent."""
    rows = [
        [
            agent,
            verdict.fit.hypothesis.strategy.label,
            f"{verdict.fit.history.row_count:,}",
            verdict.status,
            verdict.diagnosis.kind if verdict.diagnosis else fmt.MISSING,
        ]
        for agent, verdict in verdicts.items()
    ]
    return TextTable(
        title="Agents",
        header=["Agent", "Strategy", "Decisions", "Status", "Cause"],
        rows=rows,
        text_columns=(0, 1, 3, 4),
    )


def format_agent_remarks(verdicts: Mapping[str, Verdict]) -> list[str]:
    """Return a paragraph for each agent."""
    return [
        " ".join([f"Agent {agent}:", format_headline(verdict), *format_remarks(verdict)])
        for agent, verdict in verdicts.items()
    ]
