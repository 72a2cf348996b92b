"""Kernels of PCA.

covariance   sums of products of columns; `triangles` has the passes over its result
projection   rows times many directions; `thin` and `sparse` have the products of an iteration
lanczos      the orthogonalisation in one of its steps
tridiagonal  the dense eigenproblem; `reflections` carries its vectors back
cholesky     factors of small matrices
directions   the length and sign of components
gaps         filling missing cells
"""
