"""The routes that answer a question about a table or an expression, and store nothing."""
