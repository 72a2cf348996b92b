"""Rows that arrive in batches.

stream      `Stream`: the moments of some rows, and copies of the others
estimator   what `IncrementalPCA` and `Covariance` share: taking batches, merging, lazy results
"""
