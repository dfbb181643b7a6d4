"""Training for the command line. Unlike the ops, all of it needs PyG."""

from edgewise.compat import import_pyg

import_pyg()
