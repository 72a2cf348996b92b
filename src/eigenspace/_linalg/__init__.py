"""Dense linear algebra, and the eigenproblem of a `Matrix`.

lapack       Hermitian eigenproblems: tridiagonal reduction, and graded matrices
orthogonal   small products, Gram-Schmidt and Cholesky QR, on our own kernels
solvers/     from rows, moments or a covariance to eigenpairs
"""
