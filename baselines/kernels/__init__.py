"""Numba kernels. A method imports its kernel on its first call, so that importing the package does not load numba."""
