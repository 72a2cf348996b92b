"""Solvers of the eigenproblem, one to a file, and the choice between them."""

from ._choose import SOLVERS, solve
from ._covariance import solve_covariance, solve_moments
from ._problem import Request, Spectrum, most_components

__all__ = [
    "SOLVERS",
    "Request",
    "Spectrum",
    "most_components",
    "solve",
    "solve_covariance",
    "solve_moments",
]
