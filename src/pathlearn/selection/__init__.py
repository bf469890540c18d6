"""Choose a model on its training data: splits, candidates and selection rules."""
