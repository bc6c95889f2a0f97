"""Files on disk."""

from .formats import read, write

__all__ = ["read", "write"]
