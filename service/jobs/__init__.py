"""Fits that run in the background, in child processes, and outlive the server that accepted them."""
