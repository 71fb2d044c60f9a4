"""Pictures of a fit. These modules import matplotlib, so load them only to draw."""
