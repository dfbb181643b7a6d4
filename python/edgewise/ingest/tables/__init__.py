"""Tables of every format, a chunk of rows at a time."""
