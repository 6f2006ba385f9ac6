"""The route for rows that lie in few dimensions: a k-d tree, whose boxes rule out most of them."""
