"""From columns to features, and from one store's features to another's."""
