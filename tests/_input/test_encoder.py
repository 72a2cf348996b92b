"""Labels keep their values through any history of updates, each at the cost of what it adds."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pytest

import eigenspace as es
from eigenspace._input.encoder import Labels
from eigenspace._input.labels import label_array

POOLS = {
    "integers": [7, -3, 0, 2**40, 12, 5],
    "text of growing width": ["b", "a", "dog", "zebra", "", "armadillo"],
    "integers then text": [3, 1, 2, "1", "a", 9],
    "signed then unsigned": [-1, 4, 2**63, 2**63 + 1, 0, 1],
    "dates": [datetime.date(2020, 1, day) for day in (9, 3, 4, 1, 30, 2)],
    "tuples": [("b", 1), ("a", 2), ("a", 1), ("c", 0), ("b", 0), ("a", 0)],
}


@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
def test_any_branching_history_equals_a_list(pool):
    rng = np.random.default_rng(0)
    history = [(Labels.encoded(label_array(pool[:1])), pool[:1])]
    for step in range(120):
        labels, plain = history[-1 if rng.random() < 0.7 else rng.integers(len(history))]
        more = [pool[at] for at in rng.integers(min(2 + step // 8, 6), size=rng.integers(1, 4))]
        history.append((labels.extended(label_array(more)), plain + more))
        if rng.random() < 0.3:
            assert len(history[-1][0].classes) == len(set(plain + more))
    for labels, plain in history:
        for same in (labels, pickle.loads(pickle.dumps(labels))):
            assert same.values().tolist() == same.classes[same.positions()].tolist() == plain
            if len(set(map(type, plain))) == 1:
                assert same.classes.tolist() == sorted(set(plain))
            else:
                assert len(same.classes) == len(set(plain))


def test_a_new_class_in_each_call_touches_no_other_class():
    class Name(str):
        uses = 0

        def __lt__(self, other):
            Name.uses += 1
            return str.__lt__(self, other)

        def __hash__(self):
            Name.uses += 1
            return str.__hash__(self)

    model = es.KNeighborsClassifier(1)
    for row in range(500):
        model.partial_fit([[row]], [Name(f"class {-row}")])
    assert Name.uses < 10 * 500
    assert model.predict([[41.2]]).tolist() == ["class -41"]


def test_a_new_text_class_copies_neither_points_nor_classes():
    labels = Labels.encoded(np.arange(10_000, 30_000).astype(str)).extended(np.array(["first"]))
    tracemalloc.start()
    for number in range(100):
        labels = labels.extended(np.array([f"n{number}"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 / 2
    assert len(labels) == len(labels.classes) == 20_101
