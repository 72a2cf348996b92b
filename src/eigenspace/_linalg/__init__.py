"""Dense linear algebra, and the eigenproblem of a `Matrix`.

problem      the solvers' contract: `Request`, `Problem`, and the outcomes `Solution` and `Retry`
solvers/     from rows, moments or a covariance to eigenpairs
precision/   whether those are accurate enough, and the cheapest way to make them so
components   completing eigenvectors with null directions, and their signs
costs        rough running times, for the choice among solvers
eigensystem  a formed matrix's eigenproblem, by `reduction` to the form that `tridiagonal` solves
iteration    the same by Lanczos, and on rows too: when to look, when to stop, when to give up
lanczos      block Lanczos: a Krylov basis, with its Ritz pairs and their residuals
lapack       SciPy's LAPACK
cholesky     Cholesky's method: inverse factors, proofs of definiteness, and square roots
orthogonal   small products, Gram-Schmidt and Cholesky QR, on our own kernels
reflection   Householder reflections, for deflation
"""
