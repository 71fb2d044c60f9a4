"""A page for trying the API from a browser."""
