"""Sorting indices and edges."""
