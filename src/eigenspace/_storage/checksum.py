"""ZIP's CRC-32 of large buffers, found in pieces on several threads."""

import functools
import zlib
from collections.abc import Callable, Sequence

from .._base.threads import run_tasks, spans, threads_for

# Bytes: few enough to be in the cache still after they are read, and enough to hide Python's share.
_PIECE = 2**21
# Polynomials over GF(2) have the coefficient of x⁰ in the highest of 32 bits, as a CRC does.
_GENERATOR = 0xEDB88320
_ONE = 1 << 31


def checksums(
    buffers: Sequence[memoryview], fetch: Callable[[int, slice], None] = lambda *_: None
) -> list[int]:
    """The CRC-32 of each buffer. `fetch(buffer's position, span)` is called to fill each piece."""
    pieces = [(at, span) for at, data in enumerate(buffers) for span in spans(0, len(data), _PIECE)]
    partial = [0] * len(pieces)

    def check(number: int) -> None:
        at, span = pieces[number]
        fetch(at, span)
        partial[number] = zlib.crc32(buffers[at][span])

    run_tasks(check, range(len(pieces)), threads_for(sum(map(len, buffers))))
    totals = [0] * len(buffers)
    for (at, span), crc in zip(pieces, partial, strict=True):
        if span.start:  # crc(A ‖ B) = crc(A)·x^(bits of B) + crc(B)
            crc ^= _product(totals[at], _power_of_x(8 * (span.stop - span.start)))
        totals[at] = crc
    return totals


def _product(a: int, b: int) -> int:
    """a·b, modulo the generator."""
    total = 0
    for degree in range(32):
        if a & (_ONE >> degree):
            total ^= b
        b = (b >> 1) ^ (_GENERATOR if b & 1 else 0)
    return total


@functools.lru_cache
def _power_of_x(exponent: int) -> int:
    if exponent < 32:
        return _ONE >> exponent
    root = _power_of_x(exponent // 2)
    return _product(_product(root, root), _ONE >> exponent % 2)
