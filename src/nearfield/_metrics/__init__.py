"""The metrics: one file per family, and the registry that lists them."""
