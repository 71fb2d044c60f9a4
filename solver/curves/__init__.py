"""Curves that are nonlinear in their parameters, and the minimum of a written function."""
