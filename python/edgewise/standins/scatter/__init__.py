"""What only torch_scatter has. Most of its functions are in `standins.reductions`."""
