"""Graphs as the ops take them, and their plans."""
