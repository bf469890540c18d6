"""The search over summaries, for irregular records and classes at each time."""
