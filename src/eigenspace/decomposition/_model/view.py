"""The fitted numbers that the functions on a PCA model read."""

from typing import NamedTuple

import numpy as np

from ..._base.types import Array


class Model(NamedTuple):
    """A view of a fitted model, made at each call so that edits to its arrays are seen."""

    mean: Array
    scale: Array | None  # what the centred columns are divided by
    components: Array
    variances: Array
    total_variance: float

    @property
    def discarded_variance(self) -> float:
        """The sum of the eigenvalues that were not kept."""
        return max(self.total_variance - float(self.variances.sum(dtype=np.float64)), 0.0)

    def deviations(self, rows: Array) -> Array:
        """Dense `rows` centred and scaled, in double precision."""
        centred: Array = rows - self.mean.astype(np.promote_types(self.mean.dtype, np.float64))
        return centred if self.scale is None else centred / self.scale
