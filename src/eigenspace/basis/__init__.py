"""PCA as one unitary transform beside the DFT and the DCT.

_basis     `Basis`: reading signals, compressing them, saving
_unitary   the ways in which the matrix is held and applied
"""

from ._basis import Basis

__all__ = ["Basis"]
