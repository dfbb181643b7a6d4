"""Partitions and orders of a graph's nodes."""
