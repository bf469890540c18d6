"""Read files and data frames as paths, and write tables."""
