"""A matrix product for each type of node or edge."""
