from eigenspace._base.types import Array
from eigenspace._kernels.rerank import Reranker
from eigenspace._kernels.rows import Frame

SPAN_FLOATS: int

def scan(
    reranker: Reranker, frame: Frame, start: int, stop: int, numbers: Array, margin: float
) -> None: ...
