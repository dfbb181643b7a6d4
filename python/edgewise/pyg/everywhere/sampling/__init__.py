"""PyG's random utilities: negative examples, splits of links, and GraphSAINT's samplers."""
