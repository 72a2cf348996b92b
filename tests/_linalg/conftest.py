"""What every test of the solvers shares."""

import pytest


@pytest.fixture(autouse=True)
def _small_tables_as_large(float32_when_small):
    """Float32 products are the path with more to go wrong."""
