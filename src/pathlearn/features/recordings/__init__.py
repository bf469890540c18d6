"""Features of whole recordings: filters, quantiles, spectra, signatures and shapelets."""
