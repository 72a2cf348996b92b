"""What a fit leaves behind, in the types that users see."""

import functools
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..._base.arguments import check_number
from ..._base.types import Array, Rows
from ..._linalg.solvers import Request, Spectrum
from .tail import rest_count, rest_variance
from .view import Model

_SINGLE = np.finfo(np.float32)


@functools.cache
def result_type(*types: np.dtype[Any]) -> np.dtype[Any]:
    """Single precision if all `types` are floats that fit in it, else double; complex if any is."""
    single = all(t.kind in "fc" and np.finfo(t).bits <= 32 for t in types)
    if any(t.kind == "c" for t in types):
        return np.dtype(np.complex64 if single else np.complex128)
    return np.dtype(np.float32 if single else np.float64)


@dataclass
class Fitted:
    """A fitted PCA. Users edit these arrays in place, so nothing derived from them is cached.

    The names of the fields are the keys of a saved model.
    """

    components: Array
    mean: Array
    scale: Array | None
    explained_variance: Array
    explained_variance_ratio: Array
    singular_values: Array | None  # None, and `count` and `weight` 0, without rows to fit on.
    noise_variance: float
    rest_variance: float  # The sum of the eigenvalues that were not kept.
    outline: Array
    observed: float  # The share of the cells that were not gaps.
    count: int
    weight: float
    ddof: float
    center: bool
    solver: str

    @classmethod
    def from_spectrum(
        cls,
        spectrum: Spectrum,
        request: Request,
        input_type: np.dtype[Any],
        X: Rows | None = None,
        weights: Array | None = None,
    ) -> Self:
        """The model of a solver's result. Give the rows too, if they can be read again."""
        dtype = result_type(input_type)
        variances, total = spectrum.variances, float(spectrum.total_variance)
        real = np.float32 if dtype.char in "fF" and _fit_in_single(spectrum) else np.float64
        singular_values = np.sqrt(variances * max(spectrum.weight - request.ddof, 0))
        rest = rest_variance(spectrum, request, input_type, X, weights)
        return cls(
            components=np.ascontiguousarray(spectrum.components, dtype),
            mean=spectrum.mean.astype(dtype),
            scale=None if spectrum.scale is None else spectrum.scale.astype(real),
            explained_variance=variances.astype(real, copy=False),
            explained_variance_ratio=(variances / (total or 1)).astype(real, copy=False),
            singular_values=singular_values.astype(real, copy=False) if spectrum.count else None,
            noise_variance=rest / max(rest_count(spectrum), 1),
            rest_variance=rest,
            outline=spectrum.outline,
            observed=float(spectrum.observed),
            count=int(spectrum.count),
            weight=float(spectrum.weight),
            ddof=request.ddof,
            center=request.center,
            solver=spectrum.solver,
        )

    def variance_after(self, k: int) -> float:
        """The sum of the eigenvalues after the first `k`, exact however small it is."""
        return self.rest_variance + float(self.explained_variance[k:].sum(dtype=np.float64))

    @property
    def total_variance(self) -> float:
        return self.variance_after(0)

    def model(self) -> Model:
        """The part that the analysts' functions work on."""
        return Model(
            self.mean, self.scale, self.components, self.explained_variance, self.total_variance
        )

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        fitted = cls(**{field.name: state[field.name] for field in fields(cls)})
        check_saved("components", fitted.components, (None, None), "fc")
        k, d = fitted.components.shape
        check_saved("mean", fitted.mean, (d,), "fc")
        check_saved("outline", fitted.outline, (3, None))
        for name in ("explained_variance", "explained_variance_ratio"):
            check_saved(name, state[name], (k,))
        for name, size in (("scale", d), ("singular_values", k)):
            if state[name] is not None:
                check_saved(name, state[name], (size,))
        for name in (
            "noise_variance",
            "rest_variance",
            "count",
            "weight",
            "ddof",
        ):
            check_number(f"The saved {name}", state[name])
        return fitted


def check_saved(name: str, value: Any, shape: tuple[int | None, ...], kinds: str = "f") -> None:
    """Refuse a saved array of the wrong `shape` (None is any length) or kind, or with a NaN."""
    if not (
        isinstance(value, np.ndarray)
        and value.dtype.kind in kinds
        and value.ndim == len(shape)
        and all(want in (None, got) for want, got in zip(shape, value.shape, strict=True))
        and np.isfinite(value).all()
    ):
        raise ValueError(f"The saved {name} is not an array of finite numbers of shape {shape}.")


def _fit_in_single(spectrum: Spectrum) -> bool:
    """Whether float32 holds the variances; it need not, though it held the data."""
    squares = spectrum.variances[spectrum.variances > 0]
    if spectrum.scale is not None:
        squares = np.append(squares, spectrum.scale**2)
    return not squares.size or bool(_SINGLE.tiny <= squares.min() and squares.max() <= _SINGLE.max)
