"""Message passing: sums and extremes over edges, and products of their ends."""
