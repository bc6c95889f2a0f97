"""The trainer, which turns a recipe into a checkpoint."""
