"""Races of the face recogniser and of the import."""

import subprocess
import sys

import numpy as np

from ..race import Entry, Race, unjudged
from ..results import Verdict

# What exact eigenfaces with 50 components get right of each person's last picture.
RIGHT_ANSWERS = 38


def train_faces(faces, k):
    people = np.arange(len(faces), dtype=np.int32)
    labels = people.repeat(9)

    def ours():
        from eigenspace import FaceRecognizer

        return lambda images: FaceRecognizer(k).fit(images, labels).predict

    def opencv():
        import cv2.face

        def train(images):
            model = cv2.face.EigenFaceRecognizer_create(k)
            model.train(list(images), labels)
            return lambda queries: [model.predict(query)[0] for query in queries]

        return train

    def judge(predict):
        right = np.count_nonzero(predict(faces[:, 9]) == people)
        return Verdict(f"{right} of {len(people)} right", right == RIGHT_ANSWERS, True)

    images = np.concatenate(faces[:, :9])
    about = f"Faces, a recogniser of {len(images)} pictures, k {k}"
    return Race(about, images, judge, Entry(ours), {"OpenCV": Entry(opencv)})


def importing():
    def entrant(module):
        command = [sys.executable, "-c", f"import {module}"]
        return Entry(lambda: lambda _: subprocess.run(command, check=True))

    return Race(
        "a new interpreter",
        None,
        unjudged,
        entrant("eigenspace"),
        {"scipy.linalg": entrant("scipy.linalg")},
        in_process=False,
    )
