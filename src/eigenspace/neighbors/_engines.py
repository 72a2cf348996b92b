"""Which engine serves which points, and how its points are saved and restored."""

from typing import Any

from .._base.memory import require_memory
from .._base.types import Rows
from .._input.arrays import read_rows
from .._input.containers import is_sparse, widened
from .._search import metrics, saved
from .._search.dense import DenseEngine
from .._search.distributed import DistributedEngine, cluster_of
from .._search.pairwise import PairwiseEngine, PrecomputedEngine
from .._search.query import Engine
from .._search.sphere import SphereEngine
from .._storage.codec import FORMAT_2
from ._metric import Metric, read_metric

# scikit-learn's names, and the dense engine's.
ALGORITHMS = {"auto": "auto", "brute": "brute", "kd_tree": "tree", "ball_tree": "tree"}
_SPARSE_METRICS = ("euclidean", "sqeuclidean", "cosine")
_FORMAT_1_METRICS = ("euclidean", "l2", "sqeuclidean", "cosine")


def has_kernel(metric: Metric) -> bool:
    """Whether dense points get our own kernels under this metric, and not SciPy's."""
    return not metric.keywords and metric.canonical in (*metrics.METRICS, "haversine")


def _is_dense(metric: Metric) -> bool:
    """Whether dense points go to the dense engine under this metric."""
    return has_kernel(metric) and metric.canonical != "haversine"


def new_engine(points: Rows, metric: Metric, algorithm: str) -> Engine:
    """An engine that holds a copy of the points."""
    name = metric.canonical
    if name == "precomputed":
        return PrecomputedEngine(widened(points))
    if is_sparse(points):
        from .._search.inverted import SparseEngine  # It imports SciPy's sparse arrays.

        if metric.keywords or name not in _SPARSE_METRICS:
            raise ValueError(
                f"Metric {metric.name!r} is not valid for sparse input, which takes only "
                f"{', '.join(map(repr, _SPARSE_METRICS))}, without metric_params. Use one of "
                "those, or reduce the columns with TruncatedSVD first."
            )
        return SparseEngine(points, str(name))
    if name == "haversine":
        return SphereEngine(widened(points), ALGORITHMS[algorithm])
    if has_kernel(metric):
        return DenseEngine(points, str(name), ALGORITHMS[algorithm])
    return PairwiseEngine(widened(points), name, metric.keywords)


def distributed_engine(X: Any, metric: Metric, algorithm: str) -> Engine | None:
    """An engine that leaves the points on their Dask cluster, if they are on one and it can."""
    if (client := cluster_of(X)) is None or not _is_dense(metric):
        return None
    return DistributedEngine(client, X, str(metric.canonical), ALGORITHMS[algorithm])


def stays_on_cluster(X: Any, engine: Engine) -> bool:
    """Whether the engine takes these further points as the Dask array that they are."""
    return isinstance(engine, DistributedEngine) and cluster_of(X) is not None


def conform(rows: Rows, engine: Engine) -> Rows:
    """Queries or further points, in a form that the engine takes."""
    dense = isinstance(engine, DenseEngine | DistributedEngine)
    if is_sparse(rows) and (dense or isinstance(engine, SphereEngine | PairwiseEngine)):
        size = rows.shape[0] * rows.shape[1] * rows.dtype.itemsize
        require_memory(size, "X, made dense like the fitted points,", "Pass fewer rows at a time.")
        return rows.toarray()
    return rows if dense else widened(rows)


def engine_state(engine: Engine, metric: Metric) -> dict[str, Any]:
    """The entries of a saved model from which `restore_engine` makes the engine again."""
    if isinstance(engine, DistributedEngine):
        engine = engine.gathered()
    state: dict[str, Any]
    if isinstance(engine, DenseEngine) and not saved.is_plain(engine):
        state = {"segments": saved.segments_state(engine), "metric": metric.name}
    else:
        state = {"points": engine.points(), "metric": metric.name}
    if "points" in state and metric.name in _FORMAT_1_METRICS and not metric.params:
        return state
    return {**state, "metric_params": metric.params, **FORMAT_2}


def restore_engine(state: dict[str, Any], algorithm: str) -> tuple[Engine, Metric]:
    """Undo `engine_state`; a `ValueError` if the parts do not agree."""
    metric = read_metric(state["metric"], None, state.get("metric_params"))
    name, dense = str(metric.canonical), _is_dense(metric)
    if dense and "segments" in state:
        width = state["n_features"]
        engine = saved.restore_segments(state["segments"], name, ALGORITHMS[algorithm], width)
        if not engine.is_numbered_from_zero():
            raise ValueError("The saved points are not numbered from 0.")
        return engine, metric
    points = read_rows(state["points"], sparse=True, bfloat16=True)
    if dense and not is_sparse(points):  # They are the model's own, and may be a file's pages.
        return DenseEngine(points, name, ALGORITHMS[algorithm], copy=False), metric
    return new_engine(points, metric, algorithm), metric
