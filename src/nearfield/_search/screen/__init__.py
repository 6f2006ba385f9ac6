"""The route for many columns: rows rounded to small integers rule out most pairs."""
