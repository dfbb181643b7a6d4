"""Evaluating an expression for each edge, for deferred tensors and the compile backend alike.

`vocabulary` turns torch's ops into terms. `splitting` and `moving` take work from the edges to the
nodes, and `evaluation` gives what is left to the `kernels` that fit, or else to one native pass.
"""
