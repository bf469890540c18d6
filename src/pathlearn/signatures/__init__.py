"""Signatures of paths."""
