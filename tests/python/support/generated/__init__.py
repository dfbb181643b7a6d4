"""Seeded programs that use a layer's result in every way, to be run with and without deferral."""
