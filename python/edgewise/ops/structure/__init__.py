"""Selecting edges, pooling and padding nodes, and encodings: what PyG's utilities run on."""
