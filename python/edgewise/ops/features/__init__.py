"""Products with features that are mostly zero."""
