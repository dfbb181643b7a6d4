"""The steps of a GraphSAINT loader."""
