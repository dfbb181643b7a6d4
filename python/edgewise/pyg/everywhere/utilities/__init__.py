"""PyG's utilities and transforms, under their own names."""
