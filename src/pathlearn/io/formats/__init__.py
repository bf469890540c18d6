"""One file for each format: its bytes to a table of cells, or straight to paths."""
