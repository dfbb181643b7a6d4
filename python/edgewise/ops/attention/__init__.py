"""Attention over a graph's edges."""
