"""A parity case: how it is declared, what it measures, and whether the two sides agree."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from banditstats.arrays import Array, ArrayOrFloat
from banditstats.parity.bridge import RSession
from banditstats.strategies import Strategy

# For two implementations of the same formula.
EXACT_TOLERANCE = 1e-9
# The accuracy of Thompson sampling's probabilities.
QUADRATURE_TOLERANCE = 1e-3
# A check is repeatable unless the user passes `rng`.
DEFAULT_SEED = 1

# An independent case calls R functions that others wrote. A transcribed case calls this package's own
# formula, written again in R.
type Basis = Literal["independent", "transcribed"]


class RegretCurve(NamedTuple):
    """The mean regret of both sides at some steps. The fields are the columns of `Parity.curves`."""

    strategy: str
    step: Array
    python: Array
    r: Array
    error: Array  # the standard error


class Measurement(NamedTuple):
    """The values that Python and R give for one case.

    Attributes:
        python_values: Any shape. It is flattened in row-major order.
        r_values: The same values from R.
        tolerance: The largest difference that passes, as `compute_differences` measures it.
        detail: An explanation for the user.
        curve: The regret over time, for the report's figure.
        value_count: The number of underlying values, if the two sides are summaries.
    """

    python_values: ArrayLike
    r_values: ArrayLike
    tolerance: float = EXACT_TOLERANCE
    detail: str = ""
    curve: RegretCurve | None = None
    value_count: int | None = None


class Case(NamedTuple):
    """One comparison between Python and R.

    Attributes:
        group: The title of its table in the report.
        title: The title of its row.
        measure: Computes both sides.
        call: The R functions that give R's side. One outside base R has its package, as in sandwich::vcovHC.
        basis: Whether others wrote those functions.
        required_package: An R package that it needs beyond the base packages.
    """

    group: str
    title: str
    measure: Callable[[RSession], Measurement]
    call: str
    basis: Basis = "independent"
    required_package: str | None = None


class CaseResult(NamedTuple):
    """The pair of values that differ most in a case. The fields are columns of `Parity.cases`."""

    case: str
    basis: Basis
    call: str
    python: float
    r: float
    difference: float
    tolerance: float
    values: int  # the number of values that were compared
    passed: bool
    detail: str


def get_strategy_tolerance(strategy: Strategy) -> float:
    """Return the tolerance for the scores and probabilities of `strategy`."""
    return QUADRATURE_TOLERANCE if strategy.traits.has_probability_formula else EXACT_TOLERANCE


def compute_differences(python_values: ArrayOrFloat, r_values: ArrayOrFloat) -> Array:
    """Return absolute differences for magnitudes up to 1, and relative differences above.

    Equal infinities differ by 0, and NaN differs from everything by infinity.
    """
    scale = np.maximum(1, np.minimum(np.abs(python_values), np.abs(r_values)))
    with np.errstate(invalid="ignore"):
        differences = np.abs(python_values - r_values) / scale
    return np.where(python_values == r_values, 0, np.nan_to_num(differences, nan=np.inf, posinf=np.inf))


def evaluate_case(case: Case, measurement: Measurement) -> CaseResult:
    """Return the pair of values that differ most, and whether they are within the tolerance."""
    python_values = np.ravel(np.asarray(measurement.python_values, float))
    r_values = np.ravel(np.asarray(measurement.r_values, float))
    detail = measurement.detail
    if python_values.size != r_values.size:
        detail = detail or f"Python gives {python_values.size} values and R {r_values.size}."
        python_values = np.resize(python_values, 1)
        r_values = np.array([np.nan])
    differences = compute_differences(python_values, r_values)
    # Among equal differences, a finite value other than 0 is the most informative one to show.
    is_informative = np.isfinite(python_values) & (python_values != 0)
    worst_index = np.lexsort((is_informative, differences))[-1]
    return CaseResult(
        case=case.title,
        basis=case.basis,
        call=case.call,
        python=python_values[worst_index],
        r=r_values[worst_index],
        difference=differences[worst_index],
        tolerance=measurement.tolerance,
        values=measurement.value_count or len(differences),
        passed=bool(differences[worst_index] <= measurement.tolerance),
        detail=detail,
    )


class Comparison(NamedTuple):
    """Python's values, and the R code that must reproduce them from `r_variables`."""

    python_values: ArrayLike
    r_code: str
    r_variables: Mapping[str, object] = {}


type ComparisonFunction = Callable[[], Comparison]


class CaseGroup:
    """The cases of one table in the report, each declared by a function that returns a `Comparison`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.cases: list[Case] = []

    def register(
        self, title: str, *, call: str, basis: Basis = "independent", tolerance: float = EXACT_TOLERANCE
    ) -> Callable[[ComparisonFunction], ComparisonFunction]:
        """Return a decorator that adds a case. It requires the first package that `call` names."""
        package_match = re.search(r"(\w+)::", call)

        def add_case(build_comparison: ComparisonFunction) -> ComparisonFunction:
            def measure(session: RSession) -> Measurement:
                comparison = build_comparison()
                r_values = session.evaluate_numeric(comparison.r_code, **comparison.r_variables)
                return Measurement(comparison.python_values, r_values, tolerance)

            case = Case(
                group=self.title,
                title=title,
                measure=measure,
                call=call,
                basis=basis,
                required_package=package_match[1] if package_match else None,
            )
            self.cases.append(case)
            return build_comparison

        return add_case
