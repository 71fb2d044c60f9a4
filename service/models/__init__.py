"""Stored models: numbered versions, aliases and predictions."""
