"""Walks, subgraphs and sampled neighbours."""
