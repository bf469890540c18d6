"""The fitted state of a model: frozen parts that predict, and do not know how they were chosen."""
