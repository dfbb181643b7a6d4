"""Rewriting gathers, products and scatters into fused ops."""
