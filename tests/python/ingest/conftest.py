from edge_files import importing  # noqa: F401
from node_files import imported  # noqa: F401
