"""Races of scikit-learn's own classes under `accelerate()`, judged by plain ones in float64."""

import importlib
from functools import partial

import numpy as np

from ..cache import on_disk
from ..data import describe
from ..race import OUR_ERROR, PEER_ERROR, Entry, Race
from ..results import Verdict

# The share of rows that a peer may get wrong, as float32 swaps near ties.
PEER_WRONG = 0.01


def _clusters(library, X, eps):
    """For a core row, the first core row of its cluster; -1 for noise and -2 for a border.

    A border row may join any cluster that reaches it, and clusters may be numbered in any order.
    """
    model = importlib.import_module(f"{library}.cluster").DBSCAN(eps, n_jobs=-1).fit(X)
    core = np.sort(model.core_sample_indices_)
    _, first, cluster = np.unique(model.labels_[core], return_index=True, return_inverse=True)
    names = np.where(model.labels_ < 0, -1, -2)
    names[core] = core[first][cluster]
    return names


def _outlier_factors(library, X, k):
    model = importlib.import_module(f"{library}.neighbors").LocalOutlierFactor(k, n_jobs=-1)
    return model.fit(X).negative_outlier_factor_


_JOBS = {"DBSCAN": _clusters, "LocalOutlierFactor": _outlier_factors}


@on_disk
def _true_answer(job, X, setting):
    return _JOBS[job]("sklearn", X.astype(np.float64), setting)


def _race(job, about, X, setting, count_wrong):
    truth = _true_answer(job, X, setting)

    def plain(library):
        _JOBS[job](library, X[:100], setting)  # imports it
        return lambda X: _JOBS[job](library, X, setting)

    def ours():
        from eigenspace import accelerate

        function = plain("sklearn")

        def run(X):
            with accelerate():
                return function(X)

        return run

    def judge(answer):
        wrong = count_wrong(answer, truth, OUR_ERROR)
        accurate = count_wrong(answer, truth, PEER_ERROR) <= PEER_WRONG * len(X)
        return Verdict(f"{wrong:,} wrong", wrong == 0, accurate)

    libraries = {"intelex": "sklearnex", "scikit-learn": "sklearn"}
    peers = {peer: Entry(partial(plain, library)) for peer, library in libraries.items()}
    return Race(about, X, judge, Entry(ours), peers, counts_build=True)


def dbscan(name, X, eps):
    about = f"{name}, {describe(X)}, DBSCAN, eps {eps}"
    return _race("DBSCAN", about, X, eps, lambda found, truth, _: np.count_nonzero(found != truth))


def outlier_factor(name, X, k):
    def count_wrong(found, truth, error):
        return np.count_nonzero(~np.isclose(found, truth, rtol=error, atol=0))

    about = f"{name}, {describe(X)}, LocalOutlierFactor, k {k}"
    return _race("LocalOutlierFactor", about, X, k, count_wrong)
