"""Reading users' files into a store."""
