"""One file for each layout of a table: converted columns to paths and targets."""
