"""Feature maps: from preprocessed input to blocks of rows."""
