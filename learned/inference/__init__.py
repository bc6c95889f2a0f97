"""Running a network on a problem of any size."""
