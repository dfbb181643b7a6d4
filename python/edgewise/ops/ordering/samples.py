"""Samples of the partitions and orders."""

from edgewise.dispatch.samples import add_utility
from edgewise.ops.ordering.functions import partition, reorder, reverse_cuthill_mckee

add_utility("partition", lambda x, edges: partition(edges[:, :999], 3, num_nodes=x.shape[0]))
add_utility("rcm", lambda x, edges: reverse_cuthill_mckee(edges, num_nodes=x.shape[0]))
add_utility("reorder", lambda x, edges: reorder(edges, num_nodes=x.shape[0]))
