"""The exact search index behind the neighbour estimators."""

from ._index import Index

__all__ = ["Index"]
