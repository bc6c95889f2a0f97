"""Triton kernels of the three local filters, for contiguous NxCxHxW tensors in float32 or float64."""
