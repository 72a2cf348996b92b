"""A search for too few queries to keep the threads busy, which share out the points instead."""

from collections.abc import Callable, Iterator

import numpy as np

from ..._base.threads import WORK_PER_STEP, run_tasks, spans
from ..._kernels.ranking import Points, Ranking

# With fewer queries than this for each thread, reading the points takes longer than the sums.
_QUERIES_PER_THREAD = 8
# Each thread keeps results of its own, 16 bytes apiece, and one thread then merges them all.
_MOST_RESULTS = 2**20


def too_few(count: int, k: int, threads: int) -> bool:
    """Whether the points should be shared out, and not the queries."""
    few = threads > 1 and count < _QUERIES_PER_THREAD * threads
    return few and count * k * threads <= _MOST_RESULTS


def search_shares(
    search: Callable[[Ranking, slice], None],
    size: int,
    work: float,
    ranking: Ranking,
    queries: Points,
    shape: tuple[int, int],
    threads: int,
) -> None:
    """Call `search` on all of `range(size)`, in runs, and gather the results in `ranking`.

    `shape` is the number of queries and `k`; a search by radius has nothing to gather.
    """
    shares = spans(0, size, -(-size // threads))
    others = [
        Ranking(queries, np.empty(shape), np.empty(shape, np.int64)) if shape[1] else ranking
        for _ in shares[1:]
    ]

    def search_share(task: tuple[Ranking, slice]) -> Iterator[None]:
        own, share = task
        for run in spans(share.start, share.stop, 1 + int(size * WORK_PER_STEP // work)):
            search(own, run)
            yield

    run_tasks(search_share, list(zip([ranking, *others], shares, strict=True)), threads)
    for other in others if shape[1] else ():
        ranking.absorb(other)
