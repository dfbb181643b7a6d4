"""What only pyg_lib has, or has in a form of its own."""
