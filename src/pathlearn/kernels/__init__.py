"""Signature kernels."""
