"""Fit Gaussian processes with signature kernels."""
