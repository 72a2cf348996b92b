"""A report of what this installation runs on."""

import platform

import numpy as np
import scipy
import threadpoolctl

from . import _kernels
from ._base.threads import thread_count


def show_config() -> None:
    """Print the version, the instruction set in use, the thread count and the BLAS.

    Examples
    --------
    >>> import eigenspace as es
    >>> es.show_config()  # doctest: +ELLIPSIS
    eigenspace ...
    """
    from . import __version__

    rows = [
        ("eigenspace", __version__),
        (
            "instruction set",
            f"{_kernels.isa()} (available: {', '.join(_kernels.available_isas())})",
        ),
        ("threads", str(thread_count(None))),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        ("NumPy", np.__version__),
        ("SciPy", scipy.__version__),
    ]
    libraries = [
        f"{info['internal_api']} {info['version']}, threads {info['num_threads']}, "
        f"{info['filepath']}"
        for info in threadpoolctl.threadpool_info()
        if info["user_api"] == "blas"
    ]
    # threadpoolctl cannot see Apple's Accelerate, so SciPy's own record stands in.
    libraries = libraries or [scipy.show_config("dicts")["Build Dependencies"]["blas"]["name"]]
    for name, value in rows + [("BLAS", library) for library in libraries]:
        print(f"{name:<17}{value}")
