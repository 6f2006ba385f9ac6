"""The steps of each clustering method. All distances come from a measure."""
