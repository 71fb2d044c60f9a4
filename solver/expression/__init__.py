"""One language for formulas, curves, losses and functions to minimise."""
