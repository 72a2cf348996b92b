"""Fixtures that every part of the suite shares."""

import os
from pathlib import Path

import pytest

from eigenspace import _kernels
from eigenspace._linalg.precision import choice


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


@pytest.fixture
def float32_when_small(monkeypatch):
    """Let tables that an oracle can check take float32 products, as only larger ones would."""
    monkeypatch.setattr(choice, "_LEAST_WORK", 4e6)
    monkeypatch.setattr(choice, "_MEASURING_ORDER", 0)


@pytest.fixture
def vectors_only():
    """For a test that depends on just how float32 sums round, which a matrix unit's do not."""
    before = _kernels.isa()
    _kernels.use_isa(next(name for name in _kernels.available_isas() if name != "amx"))
    yield
    _kernels.use_isa(before)
