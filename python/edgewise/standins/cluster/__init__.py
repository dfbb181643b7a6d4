"""torch_cluster's functions."""
