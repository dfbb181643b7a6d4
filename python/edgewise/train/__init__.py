"""Training for the command line. PyG is slow to import, and only samples and GAT need it."""
