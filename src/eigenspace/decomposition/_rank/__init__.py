"""Choosing how many components to keep."""
