"""Containers for function-valued samples, with their input validation and transformations."""
