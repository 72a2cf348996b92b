"""Fixtures that every part of the suite shares."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def faces():
    """The folder of the ORL Database of Faces, by AT&T Laboratories Cambridge."""
    folder = os.environ.get("EIGENSPACE_FACES")
    if not folder:
        pytest.skip("set EIGENSPACE_FACES to the folder of the AT&T faces")
    return Path(folder)


@pytest.fixture(params=["portable", "avx2", "avx512", "neon"])
def isa(request):
    """Run the test on each instruction set that this processor has."""
    from eigenspace import _kernels

    if request.param not in _kernels.available_isas():
        pytest.skip(f"this processor lacks {request.param}")
    before = _kernels.isa()
    _kernels.use_isa(request.param)
    yield request.param
    _kernels.use_isa(before)
