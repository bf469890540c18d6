"""Model files: what `save` writes, and a migration for each older format."""
