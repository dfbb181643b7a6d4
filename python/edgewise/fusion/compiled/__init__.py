"""What the compile backend does to Dynamo's graph.

`regions` finds each expression on edges, out of the gathers and scatters that `matching` knows and
the row-wise ops that `steps` knows. `rewrite` replaces it with one of `calls`, which AOTAutograd
traces while `fusion.messages` rewrites and lowers it.
"""
