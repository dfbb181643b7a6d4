"""Tensors that hold an expression, and compute only the rows that a program reads.

`tensor` is the subclass, and `functions`, `forms` and `selecting` are the ops that it knows. They
build `nodes` of `steps`, which `rewrites` merges and `evaluation` runs. `cells` makes it plain.
"""
