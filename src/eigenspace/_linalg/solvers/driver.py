"""The table of solvers, and the rule by which `auto` picks one."""

from collections.abc import Callable
from dataclasses import replace

from ..._base.types import Array, Rows
from ..._matrix.moments import divisor
from . import costs as _costs
from . import covariance as _covariance
from . import full as _full
from . import gram as _gram
from . import krylov as _krylov
from .finish import finish
from .problem import Eigenpairs, Request, Setting, Spectrum, check_count

SOLVERS: dict[str, Callable[[Rows, Request, Array | None], tuple[Setting, Eigenpairs] | None]] = {
    module.NAME: module.solve for module in (_covariance, _gram, _krylov, _full)
}

# Below this size a direct solver takes less time than the shortest run of Lanczos.
_LEAST_FOR_KRYLOV = 256
# The count that a share of the variance is assumed to need.
_USUAL_COUNT = 100


def _direct(n: int, d: int) -> str:
    """The solver with the smaller matrix. `gram` reads the data three times, so ties go against."""
    return _gram.NAME if n < 0.9 * d else _covariance.NAME


def choose(shape: _costs.Shape, keep: object) -> str:
    """`krylov` if it would be quicker on a typical spectrum, else the cheaper direct solver."""
    if isinstance(keep, int | float):
        k = keep if isinstance(keep, int) else _USUAL_COUNT
        if _krylov.expected_cost(shape, k) < _costs.direct(shape, k):
            return _krylov.NAME
    return _direct(shape.n, shape.d)


def solve(X: Rows, request: Request, weights: Array | None = None) -> Spectrum:
    """PCA of the rows of `X`."""
    n, d = X.shape
    if weights is None:  # refuse at once; weights are added up in the solver's own pass
        divisor(n, request.ddof, n)
        check_count(request, n, n, d)
    name, keep = request.solver, request.keep
    if name == "auto":
        small = min(n, d) < _LEAST_FOR_KRYLOV
        name = _direct(n, d) if small else choose(_costs.Shape.of(X, weights), keep)
    while True:
        if found := SOLVERS[name](X, request, weights):
            if spectrum := finish(*found, name, keep):
                return spectrum
            request = replace(request, keep=None, tick=None)
        if name == _krylov.NAME:
            name = _direct(n, d)
