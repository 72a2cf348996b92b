"""The table of solvers, the rule by which `auto` picks one, and the one loop that retries."""

import functools
from collections.abc import Callable

import numpy as np

from ..._base.execution import unreported
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.moments import divisor
from ..._matrix.operand import EPSILON64, input_epsilon, working_type
from .. import costs
from ..cholesky import is_definite
from ..precision.nulls import without_nulls
from ..problem import Problem, Request, Retry, Solution, check_count
from . import covariance, full, gram, krylov

SOLVERS: dict[str, Callable[[Matrix, Request, Array | None], Solution | Retry]] = {
    module.NAME: module.solve for module in (covariance, gram, krylov, full)
}

_Attempt = Callable[[str, Request], Solution | Retry]

# The first, and one for each kind of `Retry`.
_MOST_ATTEMPTS = 1 + len(Retry)
# Below this size a direct solver takes less time than the shortest run of Lanczos.
_LEAST_FOR_KRYLOV = 256


def _direct(n: int, d: int) -> str:
    """The solver with the smaller matrix. `gram` reads the data three times, so ties go against."""
    return gram.NAME if n < 0.9 * d else covariance.NAME


def choose(shape: costs.Shape, keep: int | float | None) -> str:
    """`krylov` if it would be quicker on a typical spectrum, else the cheaper direct solver."""
    if keep is not None and costs.iterating(shape, keep) < costs.direct(shape, keep):
        return krylov.NAME
    return _direct(shape.n, shape.d)


def _again(attempt: _Attempt, name: str, request: Request) -> Solution | Retry:
    with unreported():  # the rows have been counted once
        return attempt(name, request)


def _drive(attempt: _Attempt, request: Request, name: str, direct: str) -> Solution:
    """Try the solver `name`, and then what each `Retry` asks for."""
    for _ in range(_MOST_ATTEMPTS):
        outcome = attempt(name, request)
        if isinstance(outcome, Solution):
            outcome = without_nulls(outcome)
        if isinstance(outcome, Solution):
            return outcome
        if outcome is Retry.ALL_PAIRS:
            request, attempt = request._replace(keep=None), functools.partial(_again, attempt)
        name = direct if name == krylov.NAME or outcome is Retry.DIRECT else name
    raise np.linalg.LinAlgError(f"No solver could finish the eigenproblem ({outcome}).")


def solve(X: Matrix, request: Request, weights: Array | None = None) -> Solution:
    """The leading eigenpairs of the rows of `X` that are not null."""
    n, d = X.shape
    if weights is None:  # refuse at once; weights are added up in the solver's own pass
        divisor(n, request.ddof, n)
        check_count(request, min(n, d))
    direct = name = _direct(n, d)
    if request.solver != "auto":
        name = request.solver
    elif min(n, d) >= _LEAST_FOR_KRYLOV:
        name = choose(costs.Shape.of(X, weights, request), request.keep)
    return _drive(lambda name, request: SOLVERS[name](X, request, weights), request, name, direct)


def solve_directly(X: Matrix, request: Request) -> Solution:
    """The same by a direct solver, for an `X` whose moments are those of more rows than it has."""
    name = _direct(*X.shape) if request.solver == "auto" else request.solver
    return _drive(lambda name, request: SOLVERS[name](X, request, None), request, name, name)


def solve_covariance(cov: Array, mean: Array, request: Request) -> Solution:
    """The same for a given Hermitian matrix."""
    d, epsilon = len(cov), max(input_epsilon(cov.dtype), EPSILON64)
    cov = cov.astype(working_type(cov.dtype, single=False))
    # In units of each column's own spread, so that a fault among small columns shows.
    roots = np.sqrt(np.abs(cov.diagonal()))
    roots[roots == 0] = roots.max() or 1
    shifted = cov / roots / roots[:, None] + np.eye(d) * max(10 * d * epsilon, 1e-6)
    if not is_definite(shifted):
        raise ValueError(
            "The covariance is not positive semi-definite: it has a negative eigenvalue."
        )

    def attempt(_: str, request: Request) -> Solution:
        problem = Problem.of_covariance(cov, mean.astype(np.result_type(mean, cov)), request)
        return covariance.solve_alone(covariance.scaled(cov, problem), epsilon, problem)

    return _drive(attempt, request, covariance.NAME, covariance.NAME)
