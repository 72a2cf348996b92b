"""Dense linear algebra, and the eigenproblem of a `Matrix`.

lapack       Hermitian eigenproblems: tridiagonal reduction, and the choice of driver
lanczos      block Lanczos: a Krylov basis, with its Ritz pairs and their residuals
orthogonal   small products, Gram-Schmidt and Cholesky QR, on our own kernels
reflection   Householder reflections, for deflation
solvers/     from rows, moments or a covariance to eigenpairs
"""
