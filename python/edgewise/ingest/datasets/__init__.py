"""Graphs that come whole."""
