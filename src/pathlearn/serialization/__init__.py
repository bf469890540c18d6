"""Objects as JSON and arrays in one file. Loading builds only declared kinds of data."""
