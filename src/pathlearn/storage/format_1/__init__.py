"""Migrate format 1, which stored class paths and attribute names, to today's parts."""
