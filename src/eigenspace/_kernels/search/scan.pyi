from eigenspace._base.types import Array
from eigenspace._kernels.search.rerank import Reranker
from eigenspace._kernels.search.rows import Frame

SPAN_FLOATS: int

def products_per_cycle() -> int: ...

class Scan:
    def __init__(
        self, reranker: Reranker, frame: Frame, start: int, stop: int, pool: int, margin: float
    ) -> None: ...
    def search(self, numbers: Array, most_wasted: float = ..., rate: float = ...) -> int: ...

class ProductScan(Scan): ...
