"""Mini-batch loaders. Unlike the ops, they need PyG."""

from edgewise.compat import import_pyg

import_pyg()
