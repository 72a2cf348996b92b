import pytest

from benchmarks import race


@pytest.fixture(autouse=True)
def _private_cache_and_no_pauses(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(race, "MOST_NAPS", 0)
