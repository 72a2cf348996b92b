"""Principal component analysis: in memory, streamed and distributed."""

from ._covariance import Covariance
from ._incremental import IncrementalPCA
from ._pca import PCA

__all__ = ["PCA", "Covariance", "IncrementalPCA"]
