"""Exact search: the engines behind `Index` and the neighbour estimators."""
