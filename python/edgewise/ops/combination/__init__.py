"""A layer and what follows it, as one op."""
