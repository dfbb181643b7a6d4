from node_files import imported  # noqa: F401
