"""One file per method: panel in, quantiles out."""
