"""What a fit leaves behind, in the types that users see."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ..._base.arguments import check_number
from ..._base.types import Array
from ..._linalg.solvers import most_components
from ..._matrix.operand import result_type

_PER_COMPONENT = ("explained_variance", "explained_variance_ratio", "singular_values")


@dataclass(eq=False, repr=False)
class Model:
    """A fitted PCA. Users edit these arrays in place, so nothing derived from them is cached."""

    components: Array
    mean: Array
    scale: Array | None  # what the centred columns are divided by
    explained_variance: Array
    explained_variance_ratio: Array
    singular_values: Array | None  # None, and `count` and `weight` 0, without rows to fit on
    noise_variance: float
    tail_variance: float  # the sum of the eigenvalues that were not kept
    outline: Array  # of all the variances; see `Eigenpairs`
    observed: float  # the share of the cells that were not gaps
    count: int
    weight: float
    ddof: float
    center: bool
    solver: str
    selection: Array | None = None  # after components were dropped, where the others had been

    def variance_after(self, k: int) -> float:
        """The sum of the eigenvalues after the first `k`, exact however small it is."""
        return self.tail_variance + float(self.explained_variance[k:].sum(dtype=np.float64))

    @property
    def total_variance(self) -> float:
        return self.variance_after(0)

    def deviations(self, rows: Array) -> Array:
        """Dense `rows` centred and scaled, in double precision."""
        centred: Array = rows - self.mean.astype(np.promote_types(self.mean.dtype, np.float64))
        return centred if self.scale is None else centred / self.scale

    def edit(self, name: str, value: Any) -> None:
        """Replace a field. Variance that is no longer explained joins the tail."""
        old, d = getattr(self, name), len(self.mean)
        if name == "mean" and value is None:
            value = np.zeros_like(old)
        if value is not None and name in ("components", "mean", "scale", *_PER_COMPONENT):
            value = np.asarray(value)
            value = value.astype(result_type(value.dtype), copy=False)
            length = (len(value) if value.ndim else 1,)
            shape = (
                length if name in _PER_COMPONENT else (*length, d) if name == "components" else (d,)
            )
            if value.shape != shape:
                raise ValueError(f"{name}_ must have shape {shape}, not {value.shape}.")
        setattr(self, name, value)
        if name == "explained_variance" and len(value) < len(old):
            self.tail_variance += max(math.fsum([*old, *-value]), 0)
            most = most_components(self.count, self.weight, d) if self.count else d
            self.noise_variance = self.tail_variance / max(most - len(value), 1)
        if name == "components" and len(value) < len(old):
            same = np.array_equal(value, old[: len(value)])
            rows = np.arange(len(value)) if same else np.abs(value @ old.conj().T).argmax(axis=1)
            self.selection = rows if self.selection is None else self.selection[rows]
            # After any other cut, the user may go on to cut the variances in the same way.
            if same:
                vars(self).update(vars(self.aligned()))

    def aligned(self) -> Self:
        """The model without the variances of components that were dropped."""
        if self.selection is None:
            return self
        model = replace(self, selection=None)
        for name in _PER_COMPONENT:
            values, k = getattr(self, name), len(self.components)
            if values is not None and len(values) > max(k, self.selection.max(initial=0)):
                model.edit(name, values[self.selection])
        return model

    def state(self) -> dict[str, Any]:
        """The entries of a saved model, which are checked so that no file fails to load."""
        model = self.aligned()
        model._check()
        return {key: getattr(model, name) for name, key in _KEYS.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**{name: state[key] for name, key in _KEYS.items()})
        model._check()
        return model

    def _check(self) -> None:
        check_saved("components", self.components, (None, None), "fc")
        k, d = self.components.shape
        check_saved("mean", self.mean, (d,), "fc")
        check_saved("outline", self.outline, (3, None))
        for name in ("scale", *_PER_COMPONENT):
            if (value := getattr(self, name)) is not None or name.startswith("explained"):
                check_saved(name, value, (d if name == "scale" else k,))
        for name in ("noise_variance", "tail_variance", "count", "weight", "ddof"):
            check_number(f"The saved {name}", getattr(self, name))


# The key of each field in a saved model.
_KEYS = {field.name: field.name for field in fields(Model) if field.name != "selection"}
_KEYS["tail_variance"] = "rest_variance"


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
