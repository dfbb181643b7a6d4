"""Skipping the work on rows that are plainly zero."""
