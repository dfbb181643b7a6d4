"""Reducing rows by group, gathering them, and softmax."""
