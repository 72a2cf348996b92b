"""Growing a Lanczos basis until the wanted pairs converge, or a direct method would be quicker."""

import math
from collections.abc import Callable

import numpy as np

from .._base.types import Array
from .._kernels.pca.triangles import mirror
from .._matrix.operand import EPSILON64
from . import costs
from .eigensystem import Eigensystem
from .lanczos import Lanczos, Operator
from .orthogonal import inner_products
from .precision.residuals import Standard
from .problem import Eigenpairs, count_for_sum

# Convergence speeds up, so the steps that seem to be left are too many. If they would take as long
# as this many looks at the residuals, the next look comes halfway.
_LOOKS_TO_HALVE = 4
# Steps before the first look, when the count that a share of the variance needs is not yet known.
_FIRST_STEPS = 6


def _ritz_values(system: Eigensystem, count: int) -> Array:
    """At least the `count` largest, descending, and then the smallest.

    Threads can share the search for a few, as they cannot the QR iteration that finds them all.
    """
    dead = len(system.matrix) - system.size
    if dead or count >= system.size:
        return np.pad(system.values(), (0, dead))
    return np.append(system.leading(count)[0], system.least())


def _steps_left(values: Array, k: int, block: int, excess: float) -> float:
    """Steps to shrink the residuals by `excess`, at the rate that Chebyshev polynomials give."""
    below = values[min(k - 1 + block, len(values) - 2)]
    gap = (values[k - 1] - below) / max(below - max(values[-1], 0), EPSILON64 * values[0])
    return math.log(excess) / math.acosh(1 + 2 * max(gap, 1e-4))


def _may_hide_copies(values: Array, margins: Array, block: int) -> bool:
    """Whether an eigenvalue above the last has as many copies as a block can find."""
    same = values[: 1 - block] - values[block - 1 :] <= 4 * margins[: 1 - block]
    return bool((same & (values[: 1 - block] - values[-1] > 4 * margins[: 1 - block])).any())


def _likely_count(jacobi: Array, amount: float) -> float:
    """How many of the eigenvalues in a quadrature rule it takes to add up to that amount."""
    values, _, counts = jacobi
    return float(np.interp(amount, np.cumsum(values * counts), np.cumsum(counts)))


class Iteration:
    """Block Lanczos on `data`, which is zero outside the `live` columns.

    It gives up once it would take more seconds than the `budget` for the basis that it seems to
    need, and can be asked again for more.
    """

    def __init__(
        self,
        data: Operator,
        live: Array,
        standard: Standard,
        shape: costs.Shape,
        budget: Callable[[float], float],
    ) -> None:
        self._data = data
        self._live = live
        self._standard = standard
        self._shape = shape
        self._budget = budget
        # With sparse rows the basis is much of the work, and a float64 check is little.
        self._narrow = data.single and shape.stored is not None
        self._lanczos: Lanczos | None = None
        self.residuals = np.empty(0)  # of the pairs that were last returned

    def pairs(self, keep: int | float) -> Eigenpairs | None:
        """Those that can be trusted of the leading `keep`, or of those that add up to a float."""
        block = self._lanczos.block if self._lanczos else costs.block_size(self._shape, keep)
        while True:  # the block is doubled only until it outgrows the space
            target = _FIRST_STEPS * block if isinstance(keep, float) else keep * 3 // 2 + 4 * block
            if self._lanczos is None or self._lanczos.block != block:
                self._lanczos = Lanczos(self._data, self._live, block, self._narrow, 3 * target)
            lanczos = self._lanczos
            found = self._converge(lanczos, keep, target)
            if found is None:
                return None
            system, values, vectors = found
            trusted = len(vectors)
            top = values[: trusted + 1]
            margins = self._standard.margins(top, self._narrow)
            if trusted < block or not _may_hide_copies(top, margins, block):
                break
            block *= 2
        self.residuals = lanczos.residuals(vectors)
        values = values[:trusted]
        directions = lanczos.ritz_vectors(vectors)
        if self._narrow and trusted:
            self._standard.check_rounding(*lanczos.rounding(values, vectors, directions))
        return Eigenpairs(values, directions, lanczos.jacobi(system), math.nan)

    def _converge(
        self, lanczos: Lanczos, keep: int | float, target: int
    ) -> tuple[Eigensystem, Array, Array] | None:
        """The projected problem, its wanted values, and the vectors of those that are trusted."""
        shape = self._shape
        block = lanczos.block
        dimension = np.count_nonzero(self._live)
        while True:
            while lanczos.size < target:
                if lanczos.size + block > dimension:
                    return None
                lanczos.step()
            size = lanczos.size
            system = Eigensystem(lanczos.projected())
            values = _ritz_values(system, keep + block if isinstance(keep, int) else size)
            k = count_for_sum(values, keep) if isinstance(keep, float) else keep
            if k > size - block:  # the basis does not hold that share yet
                count = _likely_count(lanczos.jacobi(system), keep)
                ahead = max(costs.basis_size(count, block) - size, size / 2)
            else:
                trusted = self._standard.trusted(values[:k])
                margins = self._standard.margins(values[:k], self._narrow)[:trusted]
                vectors = system.leading(trusted)[1]
                excess = float((lanczos.residuals(vectors) / margins).max(initial=0))
                if excess <= 1:
                    return system, values[:k], vectors
                ahead = block * _steps_left(values, trusted, block, excess)
            spans = (size, size + ahead), (0, size)
            seconds = max(costs.lanczos(shape, block, *span) for span in spans)
            if seconds > self._budget(size + ahead):
                return None
            look = costs.eigenproblem(size, min(k, size))
            if costs.steps(shape, block, size, size + ahead) > _LOOKS_TO_HALVE * look:
                ahead /= 2
            target = size + max(1, min(round(ahead), size // 2))


class _Formed:
    """A real symmetric matrix as an `Operator`. Its upper triangle is filled in."""

    single = False

    def __init__(self, matrix: Array) -> None:
        mirror(matrix)
        self.matrix = matrix
        self.dtype = matrix.dtype

    def normal(self, W: Array) -> tuple[Array, Array]:
        return inner_products(W, self.matrix), np.empty(0)

    def doubled(self) -> "_Formed":
        return self


class IteratedEigensystem(Eigensystem):
    """Iterates on a large real matrix if few pairs are wanted, and reduces it if that fails."""

    def __init__(self, matrix: Array, tolerance: float) -> None:
        super().__init__(matrix)
        self._standard = Standard(EPSILON64, tolerance)
        self._iteration: Iteration | None = None
        self._found: Eigenpairs | None = None  # by the iteration, if it has not given up

    def _iterate(self, keep: int | float) -> Eigenpairs | None:
        if self._reduced is not None or self.matrix.dtype.kind == "c":
            return None
        if not costs.iterates_when_formed(self.size, keep):
            return None
        if self._iteration is None:
            shape = costs.Shape.formed(len(self.matrix))
            live = self.matrix.diagonal() > 0
            reducing = costs.eigenproblem(self.size, keep if isinstance(keep, int) else 0)
            formed = _Formed(self.matrix)
            self._iteration = Iteration(formed, live, self._standard, shape, lambda _: reducing)
        return self._iteration.pairs(keep)

    def count_for(self, amount: float) -> int:
        self._found = self._iterate(amount)
        if self._found and self._found.values.sum() > amount:
            return len(self._found.values)
        return super().count_for(amount)

    def leading(self, k: int) -> tuple[Array, Array]:
        if self._found is None or len(self._found.values) < k:
            self._found = self._iterate(k)
        if self._found is None or len(self._found.values) < k:
            self._found = None
            return super().leading(k)
        return self._found.values[:k], self._found.vectors[:k]

    def jacobi(self) -> Array:
        return super().jacobi() if self._found is None else self._found.jacobi

    def unconverged(self) -> float:
        if self._found is None or self._iteration is None:
            return 0
        return float((self._iteration.residuals**2 / self._found.values).sum())
