"""A recommendation's score: the cosine of two embeddings, sharpened, plus the item's popularity."""

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.train.links import Links

TEMPERATURE = 0.2
POPULARITY_EXPONENT = 0.75


def ends_of(rows: Tensor, is_directed: bool) -> tuple[Tensor, Tensor]:
    """As sources and as targets. With direction, each end has its own half of the embedding."""
    if not is_directed:
        return rows, rows
    half = rows.shape[1] // 2
    return rows[:, :half].contiguous(), rows[:, half : 2 * half].contiguous()


def directions(outputs: Tensor, is_directed: bool) -> Tensor:
    """Each end's vector at a length that makes a product the cosine over the temperature."""
    ends = torch.stack(ends_of(outputs, True), 1) if is_directed else outputs
    lengths = torch.linalg.vector_norm(ends, dim=-1, keepdim=True).clamp(min=1e-6)
    return (ends * (TEMPERATURE**-0.5 / lengths)).flatten(1)


class Affinity:
    """A model that `learns_rows` knows nothing of a node without links, so popularity decides."""

    def __init__(self, links: Links, is_directed: bool, learns_rows: bool) -> None:
        self._is_directed, self.popularity = is_directed, links.ptr.diff()
        self.biases = POPULARITY_EXPONENT * self.popularity.float().log1p()
        self._is_known = (self.popularity > 0) | (not learns_rows)
        if is_directed:
            self._is_known[links.edge_index[0]] = True

    def embeddings(self, outputs: Tensor, nodes: Tensor) -> Tensor:
        return directions(outputs, self._is_directed).mul_(self._is_known[nodes, None])

    def ends(self, outputs: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes as sources and as targets. The product of two is the score."""
        sources, targets = ends_of(self.embeddings(outputs, nodes), self._is_directed)
        biases = self.biases[nodes, None]
        return functional.pad(sources, (0, 1), value=1.0), torch.cat([targets, biases], 1)
