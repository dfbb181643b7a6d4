"""Checking a device, and a model on it, against the CPU."""
