"""The eigenface recogniser."""

import math
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._base.arguments import check_choice, check_integer, check_number
from .._base.estimator import Classifier
from .._base.types import Array
from .._input.arrays import read_numbers
from .._input.encoder import encode, joined
from .._input.frames import is_instance
from .._input.labels import check_length, label_array, label_values, read_targets
from .._search.dense import DenseEngine
from ..decomposition import PCA
from ._calibration import calibrate
from ._decode import grey_pixels
from ._gallery import Gallery
from ._space import METHODS, Space, fit_space

Paths: TypeAlias = Iterable[str | os.PathLike[str]] | None


class Matches(NamedTuple):
    """What `FaceRecognizer.identify` returns."""

    labels: Array
    distances: Array
    indices: Array
    paths: Array
    face_distance: Array


class FaceRecognizer(Classifier):
    """Names a picture after the nearest known one, in a space of eigenfaces.

    Pictures must be aligned crops of one size and one scale of grey. Every method after `fit`
    takes a stack of them or a single one; for a single one the results lose their first axis.
    Pillow images are made upright and grey, as by `load_images`.

    Parameters
    ----------
    n_components : int or None, default 50
        How many eigenfaces to keep, capped at the rank of the training pictures. None keeps all.
    method : {"eigen", "fisher"}, default "eigen"
        Compare the PCA scores, or their projection on Fisher's discriminant.
    threshold : float, "auto" or None, default None
        The distance in that space beyond which `predict` gives `unknown_label`. "auto" finds,
        on held-out training pictures, the distance that misjudges strangers and known people
        equally often. A number takes effect without a new `fit`.
    unknown_label : any, default None
        The label of a stranger.

    Attributes
    ----------
    classes_ : array of shape (people,)
    n_components_ : int
    mean_face_ : array of shape (height, width)
    eigenfaces_ : array of shape (n_components_, height, width)
    threshold_ : float or None
        The threshold in force.
    pca_ : PCA
        The model of the flattened pictures.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenspace as es
    >>> rng = np.random.default_rng(0)
    >>> people = rng.uniform(0, 255, (3, 8, 6))
    >>> images = np.repeat(people, 4, axis=0) + rng.normal(0, 5, (12, 8, 6))
    >>> recognizer = es.FaceRecognizer().fit(images, np.repeat(["ada", "bo", "cy"], 4))
    >>> recognizer.predict(people[::-1]).tolist()
    ['cy', 'bo', 'ada']
    """

    _gallery: Gallery

    def __init__(
        self,
        n_components: int | None = 50,
        *,
        method: str = "eigen",
        threshold: float | str | None = None,
        unknown_label: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.threshold = threshold
        self.unknown_label = unknown_label

    def fit(self, images: ArrayLike, labels: Any, *, paths: Paths = None) -> Self:
        """Learn the space from these pictures, and make them the gallery.

        Parameters
        ----------
        images : array of shape (n, height, width)
            At least two different pictures. Flattened or colour pictures work too.
        labels : sequence of n hashable values
        paths : sequence of n paths or names, optional
            Kept, and saved, so that `identify` can name the matching picture.
        """
        count = self.n_components
        count = None if count is None else check_integer("n_components", count)
        method = check_choice("method", self.method, METHODS)
        threshold = self._read_threshold()
        pictures = _read_pictures(images)
        if pictures.ndim < 2 or len(pictures) < 2 or not pictures.size:
            raise ValueError(
                "Training needs at least two different pictures, in an array of shape "
                f"(n, height, width), but the shape is {pictures.shape}."
            )
        rows = pictures.reshape(len(pictures), -1)
        labels, names = (
            read_targets(labels, len(rows), "labels", single=True),
            _read_paths(paths, len(rows)),
        )
        _, codes = encode(labels)
        space, points = fit_space(rows, codes, count, method)
        gallery = self._checked(Gallery.of(points, labels, names))
        calibrated = calibrate(rows, codes, count, method) if threshold == "auto" else None
        self._store(pictures.shape[1:], space, gallery, calibrated)
        return self

    def predict(self, images: ArrayLike) -> Any:
        """The label of each picture's nearest known one, or `unknown_label` beyond the threshold.

        Parameters
        ----------
        images : array of shape (n, height, width) or (height, width)

        Returns
        -------
        labels : array of shape (n,), or one label
        """
        rows, part = self._rows(images)
        gallery, threshold = self._gallery, self.threshold_
        distances, positions = gallery.best_people(self._space.embed(rows), 1)
        choices, codes = gallery.classes, gallery.codes[positions[:, 0]]
        if threshold is not None:
            choices = joined(self._checked(gallery).classes, label_array([self.unknown_label]))
            codes[distances[:, 0] > threshold] = -1
        return choices[codes][part]

    def identify(self, images: ArrayLike, top: int = 3) -> Matches:
        """The closest few people to each picture, best first, whatever the threshold.

        Parameters
        ----------
        images : array of shape (n, height, width) or (height, width)
        top : int, default 3
            How many people, capped at the number known.

        Returns
        -------
        labels : array of shape (n, top)
        distances : array of shape (n, top)
            To each person's closest picture, in the units of `threshold`.
        indices : array of shape (n, top)
            That picture's position among all those given to `fit` and then to `enroll`.
        paths : array of shape (n, top)
            That picture's path, or None if it came without one.
        face_distance : array of shape (n,)
            From the picture to its reconstruction, in grey levels. It is large for a picture
            that is not a face.
        """
        rows, part = self._rows(images)
        gallery = self._gallery
        distances, at = gallery.best_people(self._space.embed(rows), check_integer("top", top))
        at, outside = at[part], np.sqrt(self.pca_.reconstruction_error(rows))[part]
        return Matches(
            gallery.labels[at], distances[part], gallery.numbers[at], gallery.paths[at], outside
        )

    def reconstruct(self, images: ArrayLike) -> Array:
        """Each picture rebuilt from the mean face and the eigenfaces, neither rounded nor clipped.

        Parameters
        ----------
        images : array of shape (n, height, width) or (height, width)

        Returns
        -------
        rebuilt : float array of the same shape
        """
        rows, part = self._rows(images)
        rebuilt = self.pca_.inverse_transform(self.pca_.transform(rows))
        return np.asarray(rebuilt.reshape(len(rows), *self._shape)[part])

    def score(self, images: ArrayLike, labels: Any) -> float:
        """The share of `images`, of shape (n, height, width), for which `predict` is right."""
        rows, _ = self._rows(images)
        predicted = self.predict(rows.reshape(len(rows), *self._shape))
        pairs = zip(predicted, read_targets(labels, len(rows), "labels", single=True), strict=True)
        # `==` would compare a NumPy label with each item of a tuple.
        return sum(guess in {label} for guess, label in pairs) / len(rows)

    def enroll(self, images: ArrayLike, label: Any, *, paths: Paths = None) -> Self:
        """Add pictures to the gallery, leaving the eigenfaces and the threshold as they are.

        Parameters
        ----------
        images : array of shape (n, height, width) or (height, width)
        label : hashable value, or a list or array of n
            A new person or a known one.
        paths : sequence of n paths or names, optional
        """
        rows, _ = self._rows(images)
        is_many = isinstance(label, list | range) or getattr(label, "ndim", 0) > 0
        labels = read_targets(
            label if is_many else [label] * len(rows), len(rows), "label", single=True
        )
        names = _read_paths(paths, len(rows))
        gallery = self._gallery.including(self._space.embed(rows), labels, names)
        self._gallery = self._checked(gallery)
        return self

    def forget(self, label: Any) -> Self:
        """Remove one person's pictures from the gallery.

        What `fit` learnt from them stays in the mean face, the eigenfaces, the discriminant
        and the threshold, from which a likeness can be rebuilt. Only a new `fit` removes that.
        """
        self._check_fitted()
        self._gallery = self._gallery.excluding(label)
        return self

    @property
    def pca_(self) -> PCA:
        self._check_fitted()
        return self._space.pca

    @property
    def n_components_(self) -> int:
        return len(self.pca_.components_)

    @property
    def mean_face_(self) -> Array:
        return self.pca_.mean_.reshape(self._shape)

    @property
    def eigenfaces_(self) -> Array:
        return self.pca_.components_.reshape(-1, *self._shape)

    @property
    def classes_(self) -> Array:
        self._check_fitted()
        return self._gallery.classes

    @property
    def threshold_(self) -> float | None:
        self._check_fitted()
        if not isinstance(threshold := self._read_threshold(), str):
            return threshold
        if self._calibrated is None:
            raise ValueError("threshold='auto' was set after training. Train again to calibrate.")
        return self._calibrated

    def _read_threshold(self) -> float | str | None:
        if isinstance(self.threshold, str):
            return check_choice("threshold, if not a distance,", self.threshold, ["auto"])
        if self.threshold is None or self.threshold == math.inf:
            return self.threshold
        return check_number("threshold", self.threshold)

    def _checked(self, gallery: Gallery) -> Gallery:
        if self.threshold is not None and gallery.code_of(self.unknown_label) is not None:
            raise ValueError(f"unknown_label={self.unknown_label!r} is a known person's label.")
        return gallery

    def _rows(self, images: ArrayLike) -> tuple[Array, Any]:
        """The flattened pictures, and the index that gives a result their leading shape."""
        self._check_fitted()
        pictures = _read_pictures(images)
        if pictures.shape == self._shape:
            return pictures.reshape(1, -1), 0
        if pictures.shape[1:] != self._shape or not len(pictures):
            raise ValueError(
                f"This recogniser takes one or more pictures of shape {self._shape}, but the "
                f"input has shape {pictures.shape}. load_images resizes with its size option."
            )
        return pictures.reshape(len(pictures), -1), slice(None)

    def _store(
        self, shape: tuple[int, ...], space: Space, gallery: Gallery, calibrated: float | None
    ) -> None:
        self._shape = shape
        self._space = space
        self._gallery = gallery
        self._calibrated = calibrated
        self._record_features(math.prod(shape), None)

    def _state(self) -> dict[str, Any]:
        gallery = self._gallery
        return {
            "image_shape": self._shape,
            "pca": self._space.pca,
            "discriminant": self._space.discriminant,
            "calibrated_threshold": self._calibrated,
            "points": gallery.index.points(),
            "labels": gallery.labels,
            "paths": gallery.paths.tolist(),
            "indices": gallery.numbers,
            "next_index": gallery.issued,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        shape = tuple(check_integer("image_shape", length) for length in state["image_shape"])
        pca, discriminant = state["pca"], state["discriminant"]
        points, numbers = _read_pictures(state["points"]), state["indices"]
        count, width = points.shape
        if not (
            isinstance(pca, PCA)
            and pca.n_features_in_ == math.prod(shape)
            and (width, pca.n_components_) == getattr(discriminant, "shape", (width, width))
            and (discriminant is None or discriminant.dtype == np.float64)
            and count > 0
            and numbers.shape == (count,)
            and numbers.dtype.kind == "i"
        ):
            raise ValueError("The pictures, the components and the gallery do not agree in shape.")
        gallery = Gallery(
            DenseEngine(points),
            check_length(label_values(state["labels"], "labels", single=True), count, "labels"),
            _read_paths(state["paths"], count),
            numbers,
            check_integer("next_index", state["next_index"], int(numbers.max()) + 1),
        )
        calibrated = state["calibrated_threshold"]
        calibrated = None if calibrated is None else check_number("The threshold", calibrated)
        self._store(shape, Space(pca, discriminant), gallery, calibrated)


def _decoded(picture: Any) -> Any:
    """A Pillow image as `load_images` reads it; NumPy would take a palette's indices for greys."""
    return grey_pixels(picture.copy()) if is_instance(picture, "PIL.Image", "Image") else picture


def _read_pictures(images: Any) -> Array:
    if isinstance(images, list | tuple):
        images = [_decoded(image) for image in images]
        sizes = [getattr(image, "shape", None) for image in images]
        for at, size in enumerate(sizes):
            if size and sizes[0] and size != sizes[0]:
                raise ValueError(
                    f"Picture {at} has shape {size}, but picture 0 has {sizes[0]}. "
                    "load_images brings pictures to one size with its size option."
                )
    pictures = read_numbers(_decoded(images), "images")
    if pictures.dtype.kind == "c":
        raise ValueError("Pictures must be real, not complex.")
    return pictures


def _read_paths(paths: Paths, count: int) -> Array:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = [None] * count if given is None else [p if p is None else os.fsdecode(p) for p in given]
    if len(names) != count:
        raise ValueError(f"paths has {len(names)} entries for {count} pictures.")
    return np.array(names, dtype=object)
