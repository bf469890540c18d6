"""Triton kernels and PyTorch devices."""
