"""PyG's data sets by name."""

from collections.abc import Callable
from functools import partial

from edgewise.compat import import_pyg
from edgewise.errors import CommandError

import_pyg()

from torch_geometric import datasets, transforms  # noqa: E402
from torch_geometric.data import Data, Dataset  # noqa: E402
from torch_geometric.utils import degree  # noqa: E402


class DatasetError(CommandError):
    """A data set that is unknown, or that cannot be read."""


def _named(
    family: Callable[..., Dataset], *names: str, **options: object
) -> dict[str, Callable[[str], Dataset]]:
    return {name: partial(family, name=name, **options) for name in names}


LOADERS: dict[str, Callable[[str], Dataset]] = {
    **_named(
        datasets.Planetoid, "Cora", "CiteSeer", "PubMed", transform=transforms.NormalizeFeatures()
    ),
    **_named(
        datasets.HeterophilousGraphDataset,
        *("Tolokers", "Minesweeper", "Questions", "Roman-empire", "Amazon-ratings"),
    ),
    **_named(datasets.Amazon, "Computers", "Photo"),
    **_named(datasets.Coauthor, "CS", "Physics"),
    **_named(datasets.TUDataset, "MUTAG", "PROTEINS", "ENZYMES", "NCI1", "IMDB-BINARY"),
    "Flickr": datasets.Flickr,
    "Reddit": datasets.Reddit,
}


def load_graphs(name: str, root: str) -> list[Data]:
    """PyG downloads a data set that is not under `root`."""
    loader = next((LOADERS[known] for known in LOADERS if known.lower() == name.lower()), None)
    if loader is None:
        raise DatasetError(f"unknown data set {name!r}; choose from {', '.join(LOADERS)}")
    try:
        graphs = list(loader(root))
    except Exception as error:  # PyG lets through whatever its readers and its download raise.
        reason = f"{type(error).__name__}: {error}"
        raise DatasetError(f"cannot load {name} under {root}: {reason}") from error
    for graph in graphs:
        if graph.x is None:
            graph.x = degree(graph.edge_index[1], graph.num_nodes).log1p().unsqueeze(1)
    return graphs
