"""Recognising aligned pictures, and reading them from folders."""

from ._images import load_images

__all__ = ["load_images"]
