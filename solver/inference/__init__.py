"""Standard errors, tests and intervals, as functions of a finished fit."""
