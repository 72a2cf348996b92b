"""Fixtures that every part of the suite shares."""

import os
from pathlib import Path

import pytest

from eigenspace import _kernels


@pytest.fixture(scope="session")
def faces():
    """The folder of the ORL Database of Faces, by AT&T Laboratories Cambridge."""
    folder = os.environ.get("EIGENSPACE_FACES")
    if not folder:
        pytest.skip("set EIGENSPACE_FACES to the folder of the AT&T faces")
    return Path(folder)


@pytest.fixture(params=_kernels.available_isas())
def isa(request):
    """Run the test on each instruction set that this processor has."""
    before = _kernels.isa()
    _kernels.use_isa(request.param)
    yield request.param
    _kernels.use_isa(before)
