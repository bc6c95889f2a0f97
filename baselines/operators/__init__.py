"""The three local filters as torch custom operators: numba kernels on a CPU, and Triton kernels on CUDA."""
