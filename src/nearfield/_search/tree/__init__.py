"""The route for few columns: a k-d tree, whose boxes rule out leaves of rows."""
