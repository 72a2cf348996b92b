from eigenspace._base.types import Array

PADDING: int
SAMPLE_SIZE: int

def add_products(
    left: tuple[Array | None, ...],
    right: tuple[Array | None, ...] | None,
    out: Array,
    sums: Array | None,
    size: int,
    whole: bool,
) -> None: ...
def add_sums(operand: tuple[Array | None, ...], sums: Array, squares: Array) -> None: ...
def sample_medians(values: Array, out: Array) -> None: ...
def add_outer(
    first: Array, second: Array | None, factor: float, vector: Array, out: Array
) -> None: ...
def recentre(
    products: Array, sums: Array, weight: float, shift: Array, mean: Array
) -> tuple[float, float, float]: ...
