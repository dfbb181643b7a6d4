"""Batches of small graphs, and of the clusters of a large one."""
