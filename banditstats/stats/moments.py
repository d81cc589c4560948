"""Second moments: the sums that every estimate is computed from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import numpy as np

from banditstats.arrays import Array, Index, safe_divide

# A sum of squares is accurate only to this proportion of the terms that cancel in it.
_RELATIVE_ROUNDING_ERROR = 1e-14


def _evaluate_quadratic_form(matrices: Array, vectors: Array) -> Array:
    exact = np.einsum("...i,...i->...", np.einsum("...ij,...j->...i", matrices, vectors), vectors)
    rounding_error = _RELATIVE_ROUNDING_ERROR * np.einsum("...ii,...i->...", matrices, vectors * vectors)
    return np.asarray(np.maximum(exact, rounding_error))


@dataclasses.dataclass(frozen=True, slots=True)
class Moments:
    """Σ w·x·xᵀ over sets of trials, where x is 1 followed by a trial's values. Moments are additive.

    Attributes:
        products: With shape (..., d, d). The leading axes index the sets of trials.
        squared_weight_products: The same with w² for w. None if every weight is 1.
    """

    products: Array
    squared_weight_products: Array | None = None

    def map(self, transform: Callable[[Array], Array]) -> Self:
        """Return the moments with `transform` applied to both arrays."""
        squared = self.squared_weight_products
        return type(self)(transform(self.products), None if squared is None else transform(squared))

    @classmethod
    def concatenate(cls, parts: Sequence[Moments], axis: int = 0) -> Self:
        """Return `parts` joined along one of the leading axes."""
        squared = [part.squared_weight_products for part in parts if part.squared_weight_products is not None]
        products = np.concatenate([part.products for part in parts], axis)
        return cls(products, np.concatenate(squared, axis) if squared else None)

    def __getitem__(self, index: Index) -> Self:
        return self.map(lambda sums: sums[index])

    def sum(self, axis: int = 0) -> Self:
        """Return the moments summed over one of the leading axes."""
        return self.map(lambda sums: sums.sum(axis))

    @property
    def weight(self) -> Array:
        """Σw, which without weights is the number of trials."""
        return self.products[..., 0, 0]

    @property
    def effective_size(self) -> Array:
        """Kish's effective sample size."""
        if self.squared_weight_products is None:
            return self.weight
        return safe_divide(self.weight**2, self.squared_weight_products[..., 0, 0], 0)

    @property
    def means(self) -> Array:
        """The mean of x, with shape (..., d). It is 0 where there are no trials."""
        return self.products[..., 0, :] / np.maximum(self.weight, 1e-300)[..., None]

    def sum_squares(self, coefficients: Array) -> tuple[Array, Array]:
        """Return Σ w·r² and Σ w²·r², for the residual r = coefficients·x."""
        weighted = _evaluate_quadratic_form(self.products, coefficients)
        if self.squared_weight_products is None:
            return weighted, weighted
        return weighted, _evaluate_quadratic_form(self.squared_weight_products, coefficients)


class Estimand(Protocol):
    """A smooth function of the means of x."""

    def evaluate(self, means: Array) -> Array:
        """Return the value at `means`, which has shape (..., d)."""
        ...

    def linearize(self, means: Array) -> Array:
        """Return the coefficients whose product with x is a trial's influence (the delta method)."""
        ...
