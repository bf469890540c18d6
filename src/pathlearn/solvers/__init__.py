"""Solvers: from rows of features to a readout. They know nothing of paths."""
