"""The search over smoothed derivatives, for aligned curves such as spectra."""
