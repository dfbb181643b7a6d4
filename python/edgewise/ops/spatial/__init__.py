"""Neighbours among points, and downsampling."""
