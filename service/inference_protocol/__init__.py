"""Stored models over the Open Inference Protocol."""
