"""torch_sparse's classes and functions.

TorchScript compiles the two classes and most functions, so they keep to its subset of Python. What
it cannot compile is an operator (`indices`, `products`, `sampling`, `subgraphs`), or is attached
once it has seen the classes (`python_only`, `subscripts`, `scipy_forms`, `torch_names`).
"""
