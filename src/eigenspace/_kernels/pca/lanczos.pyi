from eigenspace._base.types import Array
from eigenspace._kernels.team import Team

class Step(Team):
    parts: int
    length: int
    shortest: float
    growth: float
    def __init__(
        self,
        basis: Array,
        product: Array,
        factor: float,
        remainder: Array,
        following: Array,
        along: Array,
        gram: Array,
        threads: int,
    ) -> None: ...
