"""The public functions: check, prepare, run, name the result."""
