"""Drawing targets that a source has no link to."""

import torch
from torch import Tensor

from edgewise.ops.ranking.functions import draw_false_ends
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.train.link_split import LinkSplit


class FalseTargets:
    """They are of the right kind, and with times, they exist by the end of that `part`."""

    def __init__(self, split: LinkSplit, part: int, known: Pattern) -> None:
        self._split, self._known, self._among = split, known, split.targets
        self._nodes = None
        if (exists := split.existing(part)) is not None:  # They are drawn in their own numbers.
            self._nodes = nodes = exists.nonzero()[:, 0]
            ptr, columns, _ = Submatrix("train", known, nodes, nodes, False).run()
            self._known = Pattern(ptr, columns, len(nodes))
            self._among = range(int(exists[: split.targets.start].sum()), len(nodes))

    def beside(self, pairs: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Rows of a source, its target, and false ones. A source with every target is left out."""
        pairs, nodes = self._split.either_way(pairs, generator), self._nodes
        sources = pairs[:, 0].contiguous()
        rows = sources if nodes is None else torch.searchsorted(nodes, sources)
        seed = int(torch.randint(1 << 62, (), generator=generator))
        false = draw_false_ends(self._known, rows, count, self._among, seed)
        return torch.cat([pairs, false if nodes is None else nodes[false]], 1)[false[:, 0] >= 0]
