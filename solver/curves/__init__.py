"""Curves that are nonlinear in their parameters.

`solve` runs a fit. It descends from the start (`descend_squares`, `descend_any_loss`), looks for lower
optima (`rivals`, `search_squares`, `search_any_loss`) and picks one (`choice`, `labelling`). Prediction
needs only `form`.
"""
