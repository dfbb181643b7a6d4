"""An expression for each edge, evaluated and reduced a block of edges at a time."""
