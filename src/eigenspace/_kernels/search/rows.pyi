from eigenspace._base.types import Array

SQUARES: int
ABSOLUTES: int
PRODUCTS: int
LINE_FLOATS: int

class Rows:
    def __init__(
        self, values: Array, type: int, term: int, normalised: bool, norms: Array | None
    ) -> None: ...
    def largest(self, start: int, stop: int) -> float: ...
    def measure(
        self, start: int, stop: int, out: Array | None, origin: Array | None = None
    ) -> tuple[float, float]: ...

class Frame:
    def __init__(
        self,
        term: int,
        origin: Array,
        unit: float,
        bounds: tuple[float, float],
        typical: float,
        margins: tuple[float, float, float],
    ) -> None: ...
    def points(
        self, rows: Rows, numbers: Array, out: Array, offsets: Array | None = None
    ) -> None: ...
    def queries(self, rows: Rows, numbers: Array, out: Array, reaches: Array) -> None: ...
    def limits(self, reaches: Array, worst: Array) -> list[float]: ...
