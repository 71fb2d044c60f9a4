"""An analyst's questions: what the data looks like, which rows drive a fit, and how its cost varies."""
