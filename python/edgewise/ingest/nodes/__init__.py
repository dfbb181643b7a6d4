"""The nodes that files list: their numbers, labels and times."""
