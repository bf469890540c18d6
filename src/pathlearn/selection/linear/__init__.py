"""Fit linear functions of the signature."""
