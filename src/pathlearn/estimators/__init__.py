"""The public estimators: arguments, and fitted attributes as properties of one predictor."""
