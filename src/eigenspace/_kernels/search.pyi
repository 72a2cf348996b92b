from collections.abc import Callable

from eigenspace._base.types import Array
from eigenspace._kernels.ranking import Ranking
from eigenspace._kernels.sketch import Probes

GROUP_SIZE: int

class Walk:
    def __init__(
        self,
        ranking: Ranking,
        probes: Probes,
        queries: int,
        alone: bool,
        checkpoint: Callable[[], None],
    ) -> None: ...
    def search(self, numbers: Array, first: int = 0, last: int = -1) -> None: ...
