"""Solvers of the eigenproblem, one to a file, and the driver that runs them.

problem    the contract: `Request`, `Problem`, and the outcomes `Solution` and `Retry`
driver     the table of solvers, the automatic choice, and the bounded retry
covariance, gram, krylov, full   the solvers
refine     for the direct solvers: small eigenvalues, by deflation and by reading the rows again
deflation  the same for `krylov`, by wrapping its operator
finish     null directions; completing the components, and their signs
costs      rough running times, for the choice
"""

from .driver import SOLVERS, solve, solve_covariance, solve_directly
from .problem import Request, Solution, most_components

__all__ = [
    "SOLVERS",
    "Request",
    "Solution",
    "most_components",
    "solve",
    "solve_covariance",
    "solve_directly",
]
