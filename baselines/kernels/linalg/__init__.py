"""Sparse linear solvers and a partial eigensolver, in numba."""
