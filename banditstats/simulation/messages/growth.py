"""Text for the growth of regret: the verdicts, the theory, and what would resolve an undetermined verdict.

The argument `growth` is a table with the columns of `Study.growth`.
"""

import math
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from banditstats import formatting as fmt
from banditstats.results import TextTable
from banditstats.simulation.crossings import Crossing
from banditstats.simulation.messages.columns import build_text_table
from banditstats.simulation.outlook import CombinedRequirement, Obstacle, PredictedCrossing, Remedy
from banditstats.stats.growth import MIN_REPETITIONS, UNDETERMINED

_CLASS_DESCRIPTIONS = {
    "linear": "linear",
    "power": "between logarithmic and linear",
    "logarithmic": "logarithmic",
    "bounded": "bounded",
}
_SHORT_CLASS_DESCRIPTIONS = _CLASS_DESCRIPTIONS | {"power": "power-law"}
_MAX_LABEL_LIST_LENGTH = 70  # characters
_MAX_LISTED_CROSSINGS = 12


def format_approximate_count(count: float, *, round_up: bool = False) -> str:
    """Return `count` to two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    unit_count = math.ceil(count / unit) if round_up else round(count / unit)
    return f"{unit_count * unit:,}"


def _join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _format_labels(labels: Collection[str]) -> str:
    """Return the strategies' labels, or their number if the list would be too long."""
    text = fmt.format_list(labels, len(labels))
    if len(labels) > 1 and len(text) > _MAX_LABEL_LIST_LENGTH:
        return f"{len(labels)} strategies"
    return text


def _format_classes(growth: pd.DataFrame, column_name: str) -> str:
    """Return a phrase such as "linear for A and B, and logarithmic for C"."""
    phrases = []
    for growth_class, description in _CLASS_DESCRIPTIONS.items():
        labels = growth.strategy[growth[column_name] == growth_class]
        if len(labels):
            phrases.append(f"{description} for {_format_labels(labels)}")
    if len(phrases) > 1:
        phrases[-1] = f"and {phrases[-1]}"
    return ", ".join(phrases)


def format_legend_notes(growth: pd.DataFrame) -> dict[str, str]:
    """Return each strategy's growth class for a legend, marking those that come from theory alone."""
    notes = {}
    for row in growth.itertuples():
        if row.growth in _SHORT_CLASS_DESCRIPTIONS:
            notes[row.strategy] = f"{_SHORT_CLASS_DESCRIPTIONS[row.growth]} regret"
        elif "theory" in growth and row.theory in _SHORT_CLASS_DESCRIPTIONS:
            notes[row.strategy] = f"{_SHORT_CLASS_DESCRIPTIONS[row.theory]} in theory"
    return notes


def format_crossing(crossing: Crossing) -> str:
    """Return a sentence on one crossing."""
    step = format_approximate_count(crossing.step)
    return f"{crossing.strategy} overtakes {crossing.overtakes} from about step {step}."


def format_crossings(crossings: Sequence[Crossing]) -> str:
    """Return a sentence on each of the first few crossings."""
    return " ".join(map(format_crossing, crossings[:_MAX_LISTED_CROSSINGS]))


def format_takeaway(growth: pd.DataFrame, crossing: Crossing | None) -> str:
    """Return the verdicts grouped by class, and the crossing. It is empty if there are neither."""
    sentences = []
    if classes := _format_classes(growth, "growth"):
        sentences.append(f"Regret is {classes}.")
    if crossing:
        sentences.append(format_crossing(crossing))
    return " ".join(sentences)


def format_verdicts(growth: pd.DataFrame) -> str:
    """Return a sentence on each strategy's verdict."""
    sentences = []
    for row in growth.itertuples():
        if row.growth == "linear":
            description = f"linear regret, {fmt.format_number(row.slope, digits=2)} a step"
        elif row.growth == "power":
            description = f"regret that grows like the steps to the power {row.exponent:.2f}"
        elif row.growth == UNDETERMINED:
            description = f"no clear growth after {row.horizon:,} steps"
        else:
            description = f"{row.growth} regret"
        sentences.append(f"{row.strategy} has {description}.")
    return " ".join(sentences)


def _format_undetermined_reasons(growth: pd.DataFrame) -> str:
    sentences = []
    for reason, labels in growth[growth.growth == UNDETERMINED].groupby("reason", sort=False).strategy:
        scope = f" for {_format_labels(labels)}" if len(labels) < len(growth) else ""
        sentences.append(f"Growth is undetermined{scope}: {reason}.")
    return " ".join(sentences)


def _format_predicted_classes(growth: pd.DataFrame) -> str:
    """Return what theory predicts for the strategies without a verdict."""
    if "theory" not in growth:
        return ""
    classes = _format_classes(growth[growth.growth == UNDETERMINED], "theory")
    return f"In the long run, theory expects regret to be {classes}." if classes else ""


def _format_predicted_crossing(crossing: PredictedCrossing | None) -> str:
    if crossing is None:
        return ""
    if math.isnan(crossing.step):
        timing = "in a longer run"
    else:
        timing = f"near step {format_approximate_count(crossing.step)}"
    return f"{crossing.strategy} is behind {crossing.overtakes} here, but in theory overtakes it {timing}."


def _format_requirement(requirement: CombinedRequirement) -> str:
    if requirement.is_met:
        return "A verdict takes a longer run, or more repetitions."
    phrases = []
    if requirement.min_steps:
        phrases.append(f"at least {format_approximate_count(requirement.min_steps, round_up=True)} steps")
    if requirement.forecast_steps:
        steps = format_approximate_count(requirement.forecast_steps)
        phrases.append(f"roughly {steps} steps for {requirement.forecast_label}")
    if requirement.repetitions:
        qualifier = "about " if requirement.repetitions > MIN_REPETITIONS else ""
        repetitions = format_approximate_count(requirement.repetitions, round_up=True)
        phrases.append(f"{qualifier}{repetitions} repetitions")
    return f"A verdict takes {', and '.join(phrases)}."


def _format_study_size_advice(remedy: Remedy, max_horizon: int | None) -> str:
    if remedy.requirement is None:
        return ""
    requirement = _format_requirement(remedy.requirement)
    match remedy.obstacle:
        case Obstacle.UNKNOWN_MEANS:
            advice = "Give the arms' true means, with means= or --means."
            return advice if remedy.requirement.is_met else f"{advice} {requirement}"
        case Obstacle.RANDOM_MEANS:
            return "Arms drawn at random are nearly tied in some runs. To study growth, fix their means."
        case Obstacle.GAP_TOO_SMALL:
            return "The best arms are too close for any horizon to tell them apart."
    if remedy.is_external:
        return requirement
    if max_horizon is not None:
        return f"{requirement} These runs stopped at max_horizon, {max_horizon:,} steps."
    return (
        f"{requirement} regret_growth, or the growth command, doubles the horizon until a verdict or"
        " max_horizon."
    )


def _format_remedy(remedy: Remedy, max_horizon: int | None) -> str:
    sentences = [_format_study_size_advice(remedy, max_horizon)]
    if remedy.horizon_tuned_labels:
        labels = _format_labels(remedy.horizon_tuned_labels)
        sentences.append(f"For {labels}, compare the final regret of studies with different horizons.")
    if remedy.rare_regret_labels:
        labels = _format_labels(remedy.rare_regret_labels)
        sentences.append(f"For {labels}, add repetitions: late regret is too rare in these runs to measure.")
    return _join_sentences(*sentences)


def format_outlook(
    growth: pd.DataFrame,
    remedy: Remedy,
    predicted_crossing: PredictedCrossing | None = None,
    *,
    max_horizon: int | None = None,
) -> dict[str, str]:
    """Return paragraphs on the undetermined verdicts, by title. `max_horizon` is that of `regret_growth`."""
    paragraphs = {
        "Open": _format_undetermined_reasons(growth),
        "Theory": _join_sentences(
            _format_predicted_classes(growth), _format_predicted_crossing(predicted_crossing)
        ),
        "To settle it": _format_remedy(remedy, max_horizon),
    }
    return {title: text for title, text in paragraphs.items() if text}


def _format_slopes(slopes: Iterable[float]) -> list[str]:
    return [fmt.format_number(slope, digits=2) for slope in slopes]


def format_growth_table(growth: pd.DataFrame, confidence_level: float) -> TextTable:
    """Return the measured growth beside the theory, ready to print."""
    exponents = []
    intervals = []
    for row in growth.itertuples():
        is_fitted = math.isfinite(row.exponent)
        exponents.append(f"{row.exponent:z.2f}" if is_fitted else fmt.MISSING)
        intervals.append(f"{row.exponent_low:z.2f} to {row.exponent_high:z.2f}" if is_fitted else fmt.MISSING)
    columns = {
        "Strategy": growth.strategy,
        "Steps": [f"{horizon:,}" for horizon in growth.horizon],
        "Exponent": exponents,
        f"{fmt.format_level(confidence_level)} interval": intervals,
        "Measured": growth.growth,
    }
    if "theory" in growth:
        title = "Measured and expected growth"
        theory_scope = "; theory speaks of the long run"
        columns["Theory"] = growth.theory
        columns["Regret a step"] = _format_slopes(growth.slope)
        columns["In theory"] = _format_slopes(growth.theory_slope)
    else:
        title = "Measured growth"
        theory_scope = ""
        columns["Regret a step"] = _format_slopes(growth.slope)
    note = (
        "The exponent is 1 for linear regret, 0.5 for a square root and 0 for a logarithm. A verdict speaks"
        f" of the steps from 1/32 of the horizon on{theory_scope}. Regret a step is that of the last half."
    )
    return build_text_table(title, columns, note=note, text_headers=("Strategy", "Measured", "Theory"))
