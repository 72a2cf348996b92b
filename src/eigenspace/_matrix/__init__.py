"""The kernels driven over whole matrices: blocks, threads, and every kind of input."""
