"""Factories and reference implementations that tests share."""
