"""The handler of each command, which converts its options to a call and writes the result."""

import contextlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from banditstats.cli.output import Output, escape_formula
from banditstats.cli.streams import write_stdout
from banditstats.errors import InputError
from banditstats.options.declaration import Command
from banditstats.options.event_syntax import parse_event_tables
from banditstats.reporting.write import build_report_paths
lazy from banditstats.analysis.analyze import analyze
lazy from banditstats.auditing.audit import audit
lazy from banditstats.calibration.aa_tests import simulate_aa_tests
lazy from banditstats.cli.demo import run_demo
lazy from banditstats.metrics.mean import is_plain_column
lazy from banditstats.metrics.naming import parse_guardrail, parse_metric
lazy from banditstats.offpolicy.evaluate import evaluate
lazy from banditstats.offpolicy.personalise import personalise
lazy from banditstats.offpolicy.replay import replay
lazy from banditstats.options.descriptions import build_environment
lazy from banditstats.parity.check import check_parity
lazy from banditstats.planning.plan import plan
lazy from banditstats.simulation.external_runs.study import study_from_runs
lazy from banditstats.simulation.study_file import build_strategies, run_study, run_study_file
lazy from banditstats.strategies import catalog

type Options = dict[str, Any]
# A handler returns the exit status, or None for success.
type Handler = Callable[[Options, Output], int | None]

_DEFAULT_STRATEGIES = ["EpsilonGreedy", "UCB1", "Thompson"]
_DEFAULT_HORIZON = 10_000
_SCHEDULER_TIMEOUT_SECONDS = 10
_FAILED_CHECK_STATUS = 1
_STRATEGY_LIST_FOOTER = (
    "m is an arm's mean, n its pulls, t the plays so far, K the number of arms. For more:"
    " banditstats strategies NAME"
)


@contextlib.contextmanager
def _connect_scheduler(options: Options) -> Iterator[None]:
    """Replace the `scheduler` address in `options`, if there is one, with its `executor`."""
    if "scheduler" not in options:
        yield
        return
    address = options.pop("scheduler")
    try:
        from distributed import Client

        client = Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install banditstats with its extra: pip install '.[cluster]'."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, such as tcp://host:8786."
        ) from error
    with client:
        options["executor"] = client.get_executor()
        yield


def _unwrap_single_path(options: Options, name: str) -> None:
    """Replace a list of one path with the path, which is how a Python caller would pass it."""
    if len(options.get(name, ())) == 1:
        [options[name]] = options[name]


def _handle_demo(options: Options, output: Output) -> None:
    run_demo(Path(options.get("out_dir", "out")))


def _parse_column_or_metric(text: str) -> object:
    labeled = parse_metric(text)
    return labeled.metric.columns[0] if labeled.label is None and is_plain_column(labeled.metric) else labeled


def _convert_log_options(options: Options) -> None:
    """Convert the text of the options that name columns or metrics."""
    for name in options.keys() & {"reward", "covariates", "context"}:
        options[name] = list(map(_parse_column_or_metric, options[name]))
    _unwrap_single_path(options, "log")


def _convert_analysis_options(options: Options) -> None:
    """Convert the command line's text to the keywords of `analyze`."""
    _convert_log_options(options)
    if "guardrails" in options:
        options["guardrails"] = list(map(parse_guardrail, options["guardrails"]))
    for direction in ("minimize", "maximize"):
        if True in options.get(direction, ()):  # a bare flag applies to every reward
            options[direction] = True


def _handle_analyze(options: Options, output: Output) -> None:
    floor = options.pop("floor", None)
    if floor is not None and not output.csv_path:
        raise InputError("--floor applies to the file that --allocation writes. Name that file too.")
    _convert_analysis_options(options)
    result = analyze(**options)
    allocation = result.allocate(floor=floor) if output.csv_path else None
    output.write_result(result, csv_table=allocation)


def _handle_aa_tests(options: Options, output: Output) -> None:
    _convert_analysis_options(options)
    output.write_result(simulate_aa_tests(**options))


def _convert_to_sweep(options: Options) -> None:
    if len(options.get("strategies", ())) != 1:
        raise InputError("A sweep takes exactly one --strategy.")
    options["kind"] = "sweep"
    [options["strategy"]] = options.pop("strategies")


def _run_study_from_options(options: Options, output: Output, output_directory: str | None) -> None:
    if "environment" not in options:
        raise InputError("Give a study file, or the arms, such as --arms 0.02,0.05,0.08.")
    if "strategy" not in options:
        options.setdefault("strategies", _DEFAULT_STRATEGIES)
    if options.get("kind") != "growth":
        options.setdefault("horizon", _DEFAULT_HORIZON)
    report_paths = build_report_paths(output_directory, "study") if output_directory else []
    output.validate_paths(report_paths)
    output.write_result(run_study(options).result, report_paths=report_paths)


def _run_study_files(
    study_paths: list[str], overrides: Options, output: Output, output_directory: str | None
) -> None:
    names = [Path(path).stem for path in study_paths]
    has_single_destination = bool(output.report_paths) or output.prints_json
    if len(set(names)) < len(names) or (len(names) > 1 and has_single_destination):
        raise InputError("Several studies need distinct file names and --out-dir, not --out or --json.")
    report_paths_by_study = [
        build_report_paths(output_directory, name) if output_directory else [] for name in names
    ]
    all_report_paths = [path for report_paths in report_paths_by_study for path in report_paths]
    output.validate_paths(all_report_paths)
    for study_path, report_paths in zip(study_paths, report_paths_by_study, strict=True):
        run = run_study_file(study_path, **overrides)
        output.validate_paths(all_report_paths, run.result.get_input_paths())
        output.write_result(run.result, report_paths=report_paths, title=run.title, notes=run.notes)


def _handle_simulate(options: Options, output: Output) -> None:
    study_paths = options.pop("studies", [])
    output_directory = options.pop("out_dir", None)
    if "parameter" in options or "values" in options:
        _convert_to_sweep(options)
    if study_paths:
        _run_study_files(study_paths, options, output, output_directory)
    else:
        _run_study_from_options(options, output, output_directory)


def _handle_growth(options: Options, output: Output) -> None:
    _handle_simulate(options | {"kind": "growth"}, output)


def _handle_replay(options: Options, output: Output) -> None:
    options["strategies"] = build_strategies(options.get("strategies", _DEFAULT_STRATEGIES))
    _convert_log_options(options)
    output.write_result(replay(**options))


def _handle_evaluate(options: Options, output: Output) -> None:
    _convert_log_options(options)
    output.write_result(evaluate(**options))


def _handle_personalise(options: Options, output: Output) -> None:
    _convert_log_options(options)
    output.write_result(personalise(**options))


def _handle_plan(options: Options, output: Output) -> None:
    log_paths = [*options.pop("log", ()), *options.pop("past", ())]
    if log_paths:
        options["log"] = log_paths
        _convert_log_options(options)
    output.write_result(plan(**options))


def _escape_propensity_header(header: str) -> str:
    """Escape the label in a propensity column's name as in the arm column, since the two are matched."""
    arm = header.removeprefix("propensity_")
    return header if arm == header else f"propensity_{escape_formula(arm)}"


def _handle_audit(options: Options, output: Output) -> int:
    _unwrap_single_path(options, "log")
    result = audit(**options)
    saved_log = None
    if output.csv_path and result.passes:
        saved_log = result.log.rename(columns=_escape_propensity_header)
    output.write_result(result, csv_table=saved_log)
    return 0 if result.status == "agrees" else _FAILED_CHECK_STATUS


def _move_environment(options: Options, keyword: str) -> None:
    """Pass `--environment` as `keyword`, the parameter that takes either the means or an environment."""
    if "environment" not in options:
        return
    if keyword in options:
        raise InputError("Give the arms' means or --environment, not both.")
    options[keyword] = build_environment(options.pop("environment"), Path())


def _handle_runs(options: Options, output: Output) -> None:
    _move_environment(options, "means")
    output.write_result(study_from_runs(**options))


def _handle_parity(options: Options, output: Output) -> int:
    _move_environment(options, "arms")
    result = check_parity(**options)
    output.write_result(result)
    return 0 if result.passed else _FAILED_CHECK_STATUS


def _describe_strategy(name: str) -> dict[str, str]:
    description = inspect.getdoc(catalog.STRATEGIES[name]) or ""
    return {"name": name, "call": catalog.format_signature(name), "description": description}


def _handle_strategies(options: Options, output: Output) -> None:
    lists_all = "name" not in options
    names = list(catalog.STRATEGIES)
    if not lists_all:
        names = [catalog.resolve_name("strategy", options["name"], names)]
    entries = list(map(_describe_strategy, names))
    if output.prints_json:
        write_stdout(json.dumps({"strategies": entries}, indent=2, ensure_ascii=False) + "\n")
        return
    for entry in entries:
        description = entry["description"].splitlines()[0] if lists_all else entry["description"]
        write_stdout(f"{entry['call']}\n{textwrap.indent(description, '    ')}\n")
    if lists_all:
        write_stdout(f"\n{_STRATEGY_LIST_FOOTER}\n")


_HANDLERS: dict[str, Handler] = {
    "demo": _handle_demo,
    "analyze": _handle_analyze,
    "aa": _handle_aa_tests,
    "simulate": _handle_simulate,
    "growth": _handle_growth,
    "replay": _handle_replay,
    "evaluate": _handle_evaluate,
    "personalise": _handle_personalise,
    "plan": _handle_plan,
    "audit": _handle_audit,
    "runs": _handle_runs,
    "parity": _handle_parity,
    "strategies": _handle_strategies,
}


def run_command(command: Command, options: Options) -> int:
    """Run `command` with the parsed `options`, and return the exit status."""
    if "events" in options:
        options["events"] = parse_event_tables(options["events"])
    output = Output(command, options)
    with _connect_scheduler(options):
        return _HANDLERS[command.name](options, output) or 0
