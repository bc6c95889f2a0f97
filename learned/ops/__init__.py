"""Low-level tensor operations: finite differences, precision and fast convolutions."""
