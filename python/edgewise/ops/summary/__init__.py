"""Several reductions in one pass."""
