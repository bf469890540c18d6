"""Fit functional input networks."""
