import zlib

import numpy as np
import pytest

from eigenspace._base.execution import Execution
from eigenspace._storage import checksum


@pytest.mark.parametrize("piece", [1, 3, 64, 1000])
def test_pieces_combine_to_the_checksum_of_the_whole(piece, monkeypatch):
    monkeypatch.setattr(checksum, "_PIECE", piece)
    rng = np.random.default_rng(0)
    buffers = [rng.bytes(size) for size in (0, 1, 3, 64, 65, 128, 2001)] + [bytes(200)]
    assert checksum.checksums([*map(memoryview, buffers)]) == [*map(zlib.crc32, buffers)]


def test_on_several_threads():
    data = np.random.default_rng(0).bytes(17_000_001)
    with Execution(4):
        assert checksum.checksums([memoryview(data)]) == [zlib.crc32(data)]
