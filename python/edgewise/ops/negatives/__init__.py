"""Negative examples for link prediction."""
