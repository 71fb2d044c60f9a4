"""The HTTP service around `solver`."""
