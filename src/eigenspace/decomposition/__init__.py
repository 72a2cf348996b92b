"""Principal component analysis: in memory, streamed and distributed.

_pca, _incremental, _covariance, _truncated_svd   the public estimators
_base_pca   the methods of a fitted PCA, which pass its model to `_model`
_model/     the one fitted model, and what reads it
_rank/      how many components to keep
_stream/    rows that arrive in batches
_missing/   rows with gaps
"""

from ._covariance import Covariance
from ._incremental import IncrementalPCA
from ._pca import PCA
from ._truncated_svd import TruncatedSVD

__all__ = ["PCA", "Covariance", "IncrementalPCA", "TruncatedSVD"]
