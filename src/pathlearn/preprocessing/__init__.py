"""From what a user passes to filled input on a numeric clock, and to labeled rows."""
