"""NumPy operations that are independent of methods."""
