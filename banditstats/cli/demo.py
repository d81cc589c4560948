"""`banditstats demo`: Simpson's paradox in a ramped experiment, and linear against logarithmic regret."""

import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from banditstats import formatting as fmt
from banditstats.cli.streams import write_stdout
from banditstats.reporting.files import replace_file
from banditstats.reporting.terminal import render_table, wrap_paragraph
from banditstats.reporting.write import build_report_paths, write_report
from banditstats.results import Result, TextTable
lazy from banditstats.analysis.analyze import analyze
lazy from banditstats.analysis.messages.pooling import build_pooling_table, format_pooling_bias
lazy from banditstats.environments.synthetic import Bernoulli
lazy from banditstats.simulation.study import Study, simulate
lazy from banditstats.strategies import UCB1, EpsilonGreedy

_SEED = 1
_SECONDS_PER_VISITOR = 8
_SECONDS_PER_DAY = 86_400
_START_TIME = np.datetime64("2026-11-16T00:00:00")
_DAILY_VARIANT_SHARES = np.repeat([0.1, 0.3, 0.5], [6, 2, 6])
_DAILY_CONTROL_RATES = np.interp(np.arange(14), [5, 9], [0.04, 0.09])
_TRUE_RATE_LOSS = 0.01
_BANNER_RATES = {"A": 0.1, "B": 0.2, "C": 0.3}
_HORIZON = 120_000


class _Scenario(NamedTuple):
    """One part of the demo."""

    number: int
    report_name: str
    title: str
    description: str


_RAMP_SCENARIO = _Scenario(
    number=1,
    report_name="analysis",
    title="Should the new page ship?",
    description=(
        f"A new checkout page is ramped from {_DAILY_VARIANT_SHARES[0]:.0%} to"
        f" {_DAILY_VARIANT_SHARES[-1]:.0%} of visitors while a sale lifts orders for everyone. The log is"
        f" simulated, so we know the truth: the new page converts {100 * _TRUE_RATE_LOSS:g} point less, every"
        " day."
    ),
)
_BANNER_SCENARIO = _Scenario(
    number=2,
    report_name="simulation",
    title="Which strategy loses least?",
    description=(
        "Three banners have click rates of"
        f" {fmt.format_list(f'{rate:.0%}' for rate in _BANNER_RATES.values())}."
        " ε-greedy explores with a tenth of its traffic for ever; UCB1 explores less as it learns."
    ),
)


def simulate_ramp_log(seed: int) -> bytes:
    """Return the log of the ramped experiment as CSV, with a row for each visitor."""
    rng = np.random.default_rng(seed)
    seconds = np.arange(0, len(_DAILY_VARIANT_SHARES) * _SECONDS_PER_DAY, _SECONDS_PER_VISITOR)
    day_indices = seconds // _SECONDS_PER_DAY
    is_variant = rng.random(len(seconds)) < _DAILY_VARIANT_SHARES[day_indices]
    rates = _DAILY_CONTROL_RATES[day_indices] - _TRUE_RATE_LOSS * is_variant
    conversions = rng.random(len(seconds)) < rates
    times = (_START_TIME + seconds).astype(str)
    arms = np.where(is_variant, "New", "Control")
    rows = zip(times.tolist(), arms.tolist(), conversions.tolist(), strict=True)
    lines = [f"{time},{arm},{conversion:d}\n" for time, arm, conversion in rows]
    return "".join(["time,arm,conversion\n", *lines]).encode()


def simulate_banners(seed: int) -> Study:
    """Return a study of only two strategies, since each further one takes seconds to compile."""
    strategies = {"ε-greedy": EpsilonGreedy(0.1), "UCB1": UCB1()}
    return simulate(Bernoulli(_BANNER_RATES), strategies, horizon=_HORIZON, rng=seed)


def _build_regret_table(study: Study) -> TextTable:
    """Return the mean regret at early and late checkpoints, between which the curves cross."""
    steps = [study.horizon // 16, study.horizon // 4, study.horizon]
    checkpoint_indices = np.searchsorted(study.steps, steps)
    rows = []
    for label, growth in zip(study.growth.strategy, study.growth.growth, strict=True):
        mean_regrets = study.regret_of(label)[checkpoint_indices].mean(axis=1)
        rows.append([label, *(f"{regret:,.0f}" for regret in mean_regrets), growth])
    header = ["By step", *(f"{step:,}" for step in study.steps[checkpoint_indices]), "Growth"]
    title = f"Clicks lost, as a mean of {study.repetitions} runs"
    return TextTable(title, header, rows, text_columns=(0, len(header) - 1))


def _print_scenario(scenario: _Scenario, table: TextTable | None, findings: Sequence[str]) -> None:
    sections = [f"{scenario.number}. {scenario.title}\n{wrap_paragraph(scenario.description)}"]
    if table:
        sections.append(render_table(table, max_rows=len(table.rows)))
    sections.append("\n".join(map(wrap_paragraph, findings)))
    write_stdout("\n\n".join(sections) + "\n\n")


def _write_reports(scenario: _Scenario, result: Result, output_directory: Path) -> None:
    html_path, pdf_path = build_report_paths(output_directory, scenario.report_name)
    write_report(result, html_path, pdf_path, title=scenario.title, notes=scenario.description)
    print(f"Wrote {html_path} and {pdf_path}\n", file=sys.stderr)


def _run_ramp_scenario(output_directory: Path) -> None:
    log_path = output_directory / "demo_log.csv"
    replace_file(log_path, simulate_ramp_log(_SEED))
    analysis = analyze(log_path)
    pooling_bias = analysis.experiment.pooling_bias
    findings = [format_pooling_bias(pooling_bias), analysis.recommendation.text]
    _print_scenario(_RAMP_SCENARIO, build_pooling_table(pooling_bias), findings)
    _write_reports(_RAMP_SCENARIO, analysis, output_directory)


def run_demo(output_directory: Path) -> None:
    """Print both scenarios, and write their reports and the simulated log to `output_directory`."""
    # Compilation holds the GIL, so only another process can overlap it with the first report.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        study_future = executor.submit(simulate_banners, _SEED)
        _run_ramp_scenario(output_directory)
        if not study_future.done():
            print("Compiling the strategies, which only the first run does …\n", file=sys.stderr)
        study = study_future.result()
        _print_scenario(_BANNER_SCENARIO, _build_regret_table(study), [study.takeaway])
        _write_reports(_BANNER_SCENARIO, study, output_directory)
