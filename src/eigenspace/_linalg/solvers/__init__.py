"""Solvers of the eigenproblem, one to a file, and the choice between them."""

from .covariance import solve_covariance, solve_moments
from .driver import SOLVERS, solve
from .problem import Request, Spectrum, most_components

__all__ = [
    "SOLVERS",
    "Request",
    "Spectrum",
    "most_components",
    "solve",
    "solve_covariance",
    "solve_moments",
]
