"""Curves that are nonlinear in their parameters.

`solve` runs a fit. It descends from the start (`descend_squares`, `descend_any_loss`), looks for lower
optima (`quick_look`, then `search_squares` or `search_any_loss`) and picks one (`choice`, `labelling`).
"""
