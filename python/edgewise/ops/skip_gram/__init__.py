"""The scores of nodes that share a walk."""
