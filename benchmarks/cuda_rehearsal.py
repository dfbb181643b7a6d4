"""Stands in for a GPU: the tests' device, with the kernels under their emulator.

`python cuda_rehearsal.py PROGRAM [ARGUMENT ...]` runs a program there, on a little data.
"""

import runpy
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import torch
from stock_pyg import import_pyg

_SUPPORT = Path(__file__).resolve().parents[1] / "tests/python/support"


def set_up(has_edgewise):
    sys.path.append(str(_SUPPORT))
    restricted = import_module("restricted")
    restricted.STATE["refuses"] = False  # Stock PyG needs masks and `nonzero`.
    if has_edgewise:
        import_module("emulated")
    return restricted.DEVICE


def _shrink_data():
    from common import data, generated

    def papers(name):
        graph = generated.papers(140, 400, 120, 18, 3)
        graph.test_mask = ~graph.train_mask
        return graph

    few_nodes = partial(generated.embedded_nodes, degree=3, features=8, classes=4, train_share=0.5)
    data.citations = papers
    data.like_arxiv = data.like_flickr = lambda nodes: few_nodes(80)
    data.like_products = lambda nodes: few_nodes(320)
    data.small_graphs = lambda name: generated.labelled_graphs(20, 8, 2.1, 3, 0)
    data.like_zinc = lambda graphs: generated.molecules(12, 28, 4)
    data.shapes = partial(generated.meshes, 2)
    ratings = generated.ratings(10, 30, 200, 20)
    generated.ratings = lambda *_: ratings


def _make_gradients_dense():
    """The device has no sparse tensors."""
    embedding = torch.embedding
    torch.embedding = lambda *arguments: embedding(*arguments[:4], False)
    torch.optim.SparseAdam = torch.optim.Adam


if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    device = set_up(has_edgewise="edgewise" in sys.modules)
    import_pyg()
    _shrink_data()
    _make_gradients_dense()
    sys.argv.append(f"--device={device}")
    runpy.run_path(sys.argv[0], run_name="__main__")
