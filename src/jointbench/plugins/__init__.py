"""From names to methods, suites, formats and commands."""
