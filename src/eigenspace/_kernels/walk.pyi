from eigenspace._base.types import Array
from eigenspace._kernels.cells import Probes
from eigenspace._kernels.rerank import Reranker
from eigenspace._kernels.rows import Frame

class Walk:
    pairs: int
    products: int
    refined: int
    passed: int
    def __init__(
        self, reranker: Reranker, frame: Frame, probes: Probes, positions: Array
    ) -> None: ...
    def visit_homes(self) -> None: ...
    def visit_others(self, claimed: Array | None = None) -> None: ...
    def visit_later(self, own_cell: int, limits: Array, reaches: Array, homes: Array) -> None: ...
    def limits(self, out: Array) -> None: ...
