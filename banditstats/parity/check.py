"""`check_parity`: select the cases that the options ask for, and run them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from banditstats.errors import InputError, Seed
from banditstats.parity.bridge import RSession
from banditstats.parity.case import DEFAULT_SEED, Case, evaluate_case
from banditstats.parity.result import Parity
from banditstats.strategies import Strategy, catalog
from banditstats.workers import show_progress
lazy from banditstats.parity.cases.catalog import list_all_cases
lazy from banditstats.parity.cases.context import GROUP as CONTEXT_GROUP
lazy from banditstats.parity.cases.strategies import list_strategy_cases
lazy from banditstats.parity.runs import check_runs
lazy from banditstats.parity.user_code import check_user_code


def _build_user_case(path: Path, strategy: Strategy | None, function: str | None, rng: Seed) -> Case:
    if strategy is None:
        raise InputError("Name the strategy that the R file implements, such as --strategy ucb1.")
    return Case(
        group="Your R code",
        title=f"{path.name} against {strategy.label}",
        measure=lambda _session: check_user_code(path, strategy, function, rng),  # in a separate session
        call=function or path.name,
    )


def _select_builtin_cases(strategy: Strategy | None) -> list[Case]:
    if strategy is None:
        return list_all_cases()
    if strategy.traits.is_contextual:
        return CONTEXT_GROUP.cases
    if type(strategy) not in catalog.STRATEGIES.values():
        raise InputError(
            f"{strategy!r} is your own strategy, so there is no R version of it. Pass yours as r_file."
        )
    return list_strategy_cases(strategy)


def _run_cases(cases: Sequence[Case], settings: Mapping[str, object]) -> Parity:
    """Run the cases whose R packages are installed."""
    session = RSession.from_reference()
    required_packages = {case.required_package for case in cases if case.required_package}
    missing_packages = sorted(name for name in required_packages if not session.has_package(name))
    cases = [case for case in cases if case.required_package not in missing_packages]
    rows = []
    curves = []
    with show_progress("Comparing with R", len(cases)) as advance_progress:
        for case in cases:
            measurement = case.measure(session)
            rows.append({"group": case.group, **evaluate_case(case, measurement)._asdict()})
            if measurement.curve:
                curves.append(pd.DataFrame(measurement.curve._asdict()))
            advance_progress(1)
    return Parity(
        cases=pd.DataFrame(rows),
        curves=pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(),
        r_version=session.version,
        lacking=missing_packages,
        settings=settings,
    )


def check_parity(
    *,
    r_file: str | os.PathLike[str] | None = None,
    strategy: Strategy | str | None = None,
    function: str | None = None,
    runs: object = None,
    arms: Any = None,
    **options: Any,
) -> Parity:
    """Compare this package with R, with your R code, or with runs that were simulated elsewhere.

    Except with `runs`, it needs R and the `r` extra.

    Args:
        r_file: Source this file and check its functions against `strategy`, instead of the built-in cases.
        strategy: A strategy, or text such as "ucb1". Without `r_file` or `runs`, only its built-in cases run.
        function: The R function's name, if the file has several; for a pair, "select,update".
        runs: Runs of `strategy` that were simulated elsewhere, in any form that `study_from_runs` reads.
        arms: The rates or the environment on which `runs` were simulated.
        **options: With `runs`: `label`, `ties`, `batch`, `delay`, `repetitions`, `rng`, and the reading
            options of `study_from_runs`. With `r_file`: `rng`.

    Returns:
        A `Parity` with a row for each case. A mismatch is a result, and not an error.

    Raises:
        InputError: R cannot start, the R code fails or its functions cannot be identified, or the options do
            not apply together.

    Examples:
        >>> import banditstats as bs
        >>> study = bs.simulate(bs.Bernoulli([0.2, 0.6]), bs.UCB1(), horizon=64, repetitions=50, rng=2,
        ...                     checkpoints=range(1, 65))
        >>> runs = study.regret_of("UCB1")
        >>> bs.check_parity(runs=runs, strategy="ucb1", arms=[0.2, 0.6], repetitions=200).passed
        True
    """
    parsed_strategy = catalog.parse_strategy(strategy) if isinstance(strategy, str) else strategy
    if runs is not None:
        if r_file is not None or function is not None:
            raise InputError("Give runs or r_file, not both. Check them in separate calls.")
        return check_runs(runs, parsed_strategy, arms, **options)
    rng = DEFAULT_SEED if r_file is None else options.pop("rng", DEFAULT_SEED)
    unused_options = list(options) if arms is None else ["arms"]
    if unused_options:
        raise InputError(f"{unused_options[0]} is an option only for runs. Pass runs too, or omit it.")
    if r_file is not None:
        cases = [_build_user_case(Path(r_file), parsed_strategy, function, rng)]
    elif function is not None:
        raise InputError("function names a function in r_file. Pass r_file too.")
    else:
        cases = _select_builtin_cases(parsed_strategy)
    settings = {
        "r_file": None if r_file is None else os.fspath(r_file),
        "strategy": None if parsed_strategy is None else repr(parsed_strategy),
        "function": function,
        "rng": None if rng == DEFAULT_SEED else rng,
    }
    return _run_cases(cases, settings).add_input_paths(r_file)
