"""Torch kernels for GPUs and automatic differentiation. Tests compare each with its numba counterpart."""
