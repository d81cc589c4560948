"""How the traffic was allocated and the arms were compared, in words."""

from banditstats import formatting as fmt
from banditstats.analysis.checks.crossover import PlannedCrossover
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.time_findings import CoarseTimes, ReassignedUnits, SwitchbackBlocks
from banditstats.analysis.checks.time_messages import format_reassignment_method, format_switchback
from banditstats.analysis.experiment import ExperimentResult
from banditstats.data.names import is_control, is_untreated, normalize_name


def _format_time_comparison(experiment: ExperimentResult) -> list[str]:
    allocations = {
        "fixed": "The allocation is fixed." if experiment.has_time else "The allocation is taken as fixed.",
        "periods": "The allocation is adaptive: the arms' shares change over time.",
        "propensities": (
            "The allocation is adaptive, and visitors of the same time had different propensities."
        ),
    }
    sentences = [allocations[experiment.method]]
    if experiment.is_weighted:
        sentences.append("Trials are weighted by inverse propensity.")
    if experiment.has_time:
        sentences.append("The comparison is stratified by time, so drift cannot bias it.")
    elif "strata" not in experiment.columns:
        sentences.append("Arms are compared over the whole log.")
    if experiment.is_by_unit:
        sentences.append("Each unit counts as one trial.")
    if reassigned := _find_check(experiment, ReassignedUnits):
        sentences.append(format_reassignment_method(reassigned))
    if experiment.has_unit_effects:
        sentences.append("Each unit is compared with itself.")
    if experiment.has_clusters:
        sentences.append("Standard errors come from a jackknife over clusters.")
    return sentences


def _find_check[T: Check](experiment: ExperimentResult, kind: type[T]) -> T | None:
    return next((check for check in experiment.checks if isinstance(check, kind)), None)


def format_design(experiment: ExperimentResult) -> str:
    """Return the kind of allocation, and how the comparison accounts for it."""
    switchback = _find_check(experiment, SwitchbackBlocks)
    sentences = [format_switchback(switchback)] if switchback else _format_time_comparison(experiment)
    if strata := experiment.columns.get("strata"):
        sentences.append(f"Arms are compared within the strata of {fmt.format_list(strata)}.")
    if weights := experiment.columns.get("weights"):
        sentences.append(f"Trials are weighted by the sampling weights in {fmt.format_list(weights)}.")
    return " ".join(sentences)


def format_logging_advice(experiment: ExperimentResult) -> str:
    """Return what to log next time, or an empty string."""
    if _find_check(experiment, SwitchbackBlocks) or _find_check(experiment, PlannedCrossover):
        return ""
    if not experiment.has_time:
        return "Log a time with each row, so that ramps and drift can be allowed for."
    if _find_check(experiment, CoarseTimes):
        return "Log the time of day too, since the allocation changes from one day to the next."
    if experiment.method == "periods" and not experiment.has_propensity:
        return "Log each row's propensity too: it is needed if the choice of arm depends on the visitor."
    return ""


def is_control_inferred(experiment: ExperimentResult) -> bool:
    """Return whether the control was neither named by the user nor labeled "control"."""
    control = experiment.control
    return str(experiment.settings.control) != control and normalize_name(control) != "control"


def format_columns(experiment: ExperimentResult) -> str:
    """Return the role of each column in use, and how the control was chosen if it was inferred."""
    roles = ", ".join(f"{role} = {' and '.join(names)}" for role, names in experiment.columns.items())
    if not is_control_inferred(experiment):
        return f"Columns: {roles}."
    control = experiment.control
    reason = "from its name" if is_control(control) or is_untreated(control) else "as the first in order"
    return (
        f"Columns: {roles}. The control, {fmt.format_arm(control)}, is a guess {reason}: name another with"
        " control."
    )
