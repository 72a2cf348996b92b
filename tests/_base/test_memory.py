import os
import sys

import pytest

from eigenspace._base import memory

GB = 10**9


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has none of these limits")
@pytest.mark.parametrize(
    ("caps", "rlimits", "limit"),
    [
        ([], {}, 8 * GB),
        ([2**63 - 4096], {}, 8 * GB),
        ([3 * GB, 2 * GB], {}, 2 * GB),
        ([2 * GB], {"RLIMIT_DATA": GB}, GB),
        ([], {"RLIMIT_AS": 4 * GB, "RLIMIT_DATA": 5 * GB}, 4 * GB),
    ],
)
def test_the_least_limit_counts(caps, rlimits, limit, monkeypatch):
    import resource

    soft = {getattr(resource, name): size for name, size in rlimits.items()}
    unlimited = resource.RLIM_INFINITY
    monkeypatch.setattr(memory, "memory_caps", lambda: caps)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (soft.get(kind, unlimited), unlimited))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 8_000_000, "SC_PAGE_SIZE": 1000}.get)
    assert memory.memory_limit() == limit


def test_a_refusal_gives_both_sizes_and_the_advice(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 500e6)
    memory.require_memory(500e6, "The table")
    with pytest.raises(MemoryError, match=r"The table needs 1,200\.0 GB.* 500 MB\. Use less\.$"):
        memory.require_memory(1200 * GB, "The table", "Use less.")


@pytest.mark.skipif(sys.platform == "win32", reason="there the allocation itself fails")
def test_no_machine_has_an_exabyte():
    with pytest.raises(MemoryError, match="needs"):
        memory.require_memory(10**18, "The table")
