"""Pictures of a fit. Everything but `routes` and `schemas` imports matplotlib, so load it only to draw."""
