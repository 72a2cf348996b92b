"""`forget` leaves the model that the other pictures would have given, and no more."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenspace as es

SHAPE = (12, 10)
FORMAT_1 = Path(__file__).parents[1] / "_storage" / "saved-v1"
both_methods = pytest.mark.parametrize("method", ["eigen", "fisher"])
pytestmark = pytest.mark.filterwarnings("error")


def pictures(people, each, seed=0):
    labels = np.repeat(people, each)
    looks = np.random.default_rng(99).uniform(40, 215, (40, *SHAPE))[labels]
    return (looks + np.random.default_rng(seed).normal(0, 9, looks.shape)).astype(np.uint8), labels


def assert_same_model(model, fresh, rtol):
    new = pictures(range(12), 1, seed=5)[0]
    assert_allclose(model.mean_face_, fresh.mean_face_, rtol=rtol)
    assert_allclose(model.eigenfaces_, fresh.eigenfaces_, atol=100 * rtol)
    assert_allclose(model.pca_.explained_variance_, fresh.pca_.explained_variance_, rtol=rtol)
    found, expected = model.identify(new), fresh.identify(new)
    assert_array_equal(found.labels, expected.labels)
    assert_allclose(found.distances, expected.distances, rtol=rtol)
    assert_allclose(found.face_distance, expected.face_distance, rtol=rtol)


@both_methods
@pytest.mark.parametrize(("dtype", "rtol"), [(np.uint8, 1e-10), (np.float32, 1e-4)])
def test_at_full_rank_it_equals_a_fit_without_the_person(method, dtype, rtol, tmp_path):
    images, labels = pictures(range(7), 4)
    images, labels = np.concatenate([images, images[:2]]).astype(dtype), np.append(labels, [0, 0])
    options = {"method": method, "threshold": "auto"}
    es.FaceRecognizer(**options).fit(images, labels).forget(2).save(tmp_path / "model.npz")
    model, kept = es.load(tmp_path / "model.npz").forget(5), ~np.isin(labels, [2, 5])
    fresh = es.FaceRecognizer(**options).fit(images[kept], labels[kept])
    assert_same_model(model, fresh, rtol)
    assert model.eigenfaces_.dtype == fresh.eigenfaces_.dtype
    assert model.threshold_ == pytest.approx(fresh.threshold_, rel=rtol)
    assert_array_equal(model.set_params(threshold=0).predict(images[kept]), labels[kept])
    assert_array_equal(model.identify(images[kept][:20], 1).indices.ravel(), kept.nonzero()[0][:20])


@both_methods
def test_a_truncated_space_is_that_of_the_rebuilt_pictures_and_enrolled_ones_count(method):
    images, labels = pictures(range(9), 4)
    model = es.FaceRecognizer(6, method=method).fit(images[:28], labels[:28])
    rebuilt, kept = model.enroll(images[28:], labels[28:]).reconstruct(images), labels != 1
    fresh = es.FaceRecognizer(6, method=method).fit(rebuilt[kept], labels[kept])
    assert_same_model(model.forget(1), fresh, 1e-9)


@both_methods
def test_no_sum_of_what_the_file_holds_gives_the_picture(method, tmp_path):
    images, labels = pictures(range(11), [3] * 9 + [2, 1])
    names = [f"person {label}" for label in labels]
    model = es.FaceRecognizer(method=method).fit(images, names, paths=names)
    rows = images.reshape(30, -1).astype(float)

    def error_from(vectors):
        return np.linalg.norm(vectors.T @ np.linalg.lstsq(vectors.T, rows[-1], None)[0] - rows[-1])

    def saved_vectors():
        model.save(tmp_path / "model.npz")
        with np.load(tmp_path / "model.npz") as file:
            return np.vstack([a for a in file.values() if a.shape[-1:] == rows.shape[1:]])

    assert error_from(saved_vectors()) < 1e-8
    model.forget("person 10")
    assert error_from(saved_vectors()) == pytest.approx(error_from(rows[:-1]))
    for data in ((tmp_path / "model.npz").read_bytes(), pickle.dumps(model)):
        assert b"person 10" not in data
        assert "person 10".encode("utf-32-le") not in data


@pytest.mark.parametrize(("method", "least"), [("eigen", 2), ("fisher", 3)])
def test_with_too_few_people_to_calibrate_the_threshold_stays(method, least):
    images, labels = pictures(range(12), [4] * least + [1] * (12 - least))
    model = es.FaceRecognizer(method=method, threshold="auto").fit(images, labels)
    threshold = model.threshold_
    for label in range(least):  # In the end nobody has the two pictures that Fisher needs.
        assert model.forget(label).threshold_ == threshold
        assert_allclose(model.mean_face_, images[labels > label].mean(axis=0))
        assert model.predict(pictures([10, 11], 1, seed=1)[0]).tolist() == [10, 11]


@both_methods
def test_a_truncated_space_does_not_loosen_the_threshold(faces, method, tmp_path):
    with pytest.warns(UserWarning, match="README"):
        images, labels, _ = es.load_images(faces, size=(28, 23))
    model = es.FaceRecognizer(method=method, threshold="auto").fit(images, labels).forget("s1")
    model.save(tmp_path / "model.npz")
    fresh = es.FaceRecognizer(method=method, threshold="auto").fit(images[20:], labels[20:])
    assert es.load(tmp_path / "model.npz").forget("s2").threshold_ == model.forget("s2").threshold_
    assert model.threshold_ == pytest.approx(fresh.threshold_, rel=0.03)


def test_the_last_picture_leaves_nothing_of_the_others():
    images, _ = pictures(range(3), 1)
    models = [es.FaceRecognizer().fit(images[[0, other]], ["ada", "bo"]) for other in (1, 2)]
    for model in models:
        with pytest.warns(UserWarning, match="Only one picture"):
            model.forget("bo")
        assert_allclose(model.mean_face_, images[0])
        assert model.predict(images[0]) == "ada"
    assert_array_equal(models[0].eigenfaces_, models[1].eigenfaces_)


def test_an_eigen_model_of_format_1_erases():
    model = es.load(FORMAT_1 / "faces-eigen.npz")
    with np.load(FORMAT_1 / "faces-eigen.npz") as file:
        rebuilt = model.pca_.inverse_transform(file["state.points"])
    # Its pictures show ada and cy in turn, and then someone who was enrolled.
    assert_allclose(model.forget("cy").mean_face_.ravel(), rebuilt[::2].mean(axis=0))


def test_a_fisher_model_of_format_1_says_that_it_cannot_erase(tmp_path):
    model = es.load(FORMAT_1 / "faces-fisher.npz")
    mean, threshold = model.mean_face_.copy(), model.threshold_
    model.enroll(mean + 1, "ed").save(tmp_path / "model.npz")
    with pytest.warns(UserWarning, match="only a new fit erases") as caught:
        model = es.load(tmp_path / "model.npz").forget("cy")
    assert caught[0].filename == __file__
    assert model.classes_.tolist() == ["ada", ("di", 4), "ed"]
    assert (model.threshold_, model.predict(mean + 1)) == (threshold, "ed")
    assert_array_equal(model.mean_face_, mean)


def test_writers_take_turns_and_a_query_sees_one_state():
    images, labels = pictures(range(30), 2)
    model = es.FaceRecognizer(8).fit(images[:30], labels[:30])
    writers = [
        threading.Thread(target=lambda: [model.forget(label) for label in range(5, 15)]),
        threading.Thread(target=lambda: list(map(model.enroll, images[30:], labels[30:]))),
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert model.identify(images[:4], 1).distances.max() < 1e-6
    assert model.classes_.tolist() == [*range(5), *range(15, 30)]
    assert model.identify(images[30:], 1).indices.ravel().tolist() == list(range(30, 60))
