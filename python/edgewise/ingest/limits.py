"""How large a graph may be. A header's claims are tested before anything is made for them."""

import os
import resource
from pathlib import Path

from edgewise.ingest.files import InputError

MOST_NODES = 2**31 - 1
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_BYTES_PER_NODE = 64  # at least: its id, twice, and where its edges start
# A graph of more nodes than this must have an edge for every so many.
_FREE_NODES, _NODES_PER_EDGE = 100_000_000, 1000


def memory(*limits: int) -> int:
    """The machine's or the container's, in bytes, or the least of these limits on the process."""
    given = [resource.getrlimit(limit)[0] for limit in limits]
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdecimal():
        given.append(int(text))
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(machine, *(size if size >= 0 else machine for size in given))


def check_memory(path: Path, count: int, what: str, bytes_each: int) -> None:
    if count * bytes_each > (room := memory(resource.RLIMIT_DATA, resource.RLIMIT_AS)):
        raise InputError(
            f"{path} claims {count:,} {what}, but at {bytes_each} bytes each the limit is "
            f"{room // bytes_each:,} in this process's {room / 1e9:.1f} GB of memory"
        )


def check_nodes(path: Path, nodes: int, edges: int | None = None) -> None:
    if not 0 <= nodes <= MOST_NODES:
        raise InputError(f"{path} claims {nodes:,} nodes, but a store holds fewer than 2^31")
    if edges is not None and nodes > max(_FREE_NODES, _NODES_PER_EDGE * edges):
        raise InputError(
            f"{path} claims {nodes:,} nodes, but the limit is {_FREE_NODES:,} nodes, or "
            f"{_NODES_PER_EDGE:,} for each edge, and it has {edges:,}; list the edges in a table"
        )
    check_memory(path, nodes, "nodes", _BYTES_PER_NODE)
