"""Running, storing, profiling and tuning."""
