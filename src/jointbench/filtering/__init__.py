"""One method on one target."""
