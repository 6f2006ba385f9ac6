"""What to keep of all the distances: one file per reduction."""
