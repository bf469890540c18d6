"""Norms of paths, the weight psi and weighted errors."""
