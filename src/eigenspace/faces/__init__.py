"""Recognising aligned pictures, and reading them from folders."""

from ._images import load_images
from ._recognizer import FaceRecognizer

__all__ = ["FaceRecognizer", "load_images"]
