"""Native steps for Adam, AdamW and SparseAdam.

They stand in only for the function that does a step's arithmetic. State, hooks, closures and
schedulers stay torch's.
"""
