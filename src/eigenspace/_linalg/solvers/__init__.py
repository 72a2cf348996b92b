"""Solvers of the eigenproblem, one to a file, and the driver that runs them.

problem    the contract: `Request`, `Problem`, and the outcomes `Solution` and `Retry`
driver     the table of solvers, the automatic choice, and the bounded retry
covariance, gram, krylov, full   the solvers
refine     eigenvalues that squaring left in doubt, found again from the rows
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
