"""Dropout that stores no mask."""
