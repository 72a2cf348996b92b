"""Cython kernels over C register tiles. Each call runs on one thread, without the GIL."""

from eigenspace._kernels.dispatch import available_isas, isa, use_isa

__all__ = ["available_isas", "isa", "use_isa"]
