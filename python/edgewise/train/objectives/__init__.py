"""What is learned: the classes or values of nodes, the classes of graphs, or links."""
