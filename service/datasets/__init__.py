"""Stored datasets: tables uploaded once and fitted many times."""
