"""Cython kernels over C register tiles. Each call runs on one thread, without the GIL.

The calls of a `team` help each other with steps that are too short for Python to hand out.
"""

from eigenspace._kernels.dispatch import available_isas, isa, use_isa

__all__ = ["available_isas", "isa", "use_isa"]
