"""Where and how a method executes: fingerprints, dependency tracking, worker processes and measurement."""
