"""Layers and tensor operations that several networks share."""
