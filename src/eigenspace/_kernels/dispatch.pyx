"""The choice of instruction set."""

import os

from eigenspace._kernels.tiles cimport es_runnable_tiles


cdef extern from *:
    """
    /* threadpoolctl recognises this library by the symbol. */
    Py_EXPORTED_SYMBOL int eigenspace_kernels = 1;
    """

cdef const es_tiles *chosen = es_runnable_tiles(0)


cdef const es_tiles *current_tiles() noexcept nogil:
    return chosen


def isa():
    """The instruction set in use."""
    return chosen.name.decode()


def available_isas():
    """The instruction sets that this processor runs, the default first."""
    names = []
    while es_runnable_tiles(len(names)):
        names.append(es_runnable_tiles(len(names)).name.decode())
    return names


def use_isa(name):
    """Switch every later kernel call to the named instruction set."""
    global chosen
    names = available_isas()
    if name not in names:
        raise ValueError(
            f"The instruction set {name!r} is not available on this processor; "
            f"EIGENSPACE_ISA can be one of {', '.join(names)}."
        )
    chosen = es_runnable_tiles(names.index(name))


if os.environ.get("EIGENSPACE_ISA"):
    use_isa(os.environ["EIGENSPACE_ISA"])
