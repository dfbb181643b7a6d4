"""A graph as the ops take it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import in_the_name_of
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans

Derived = TypeVar("Derived")


@dataclass(eq=False)
class Edges:
    """`edge_index` [2, E] lists the entries of a matrix of `num_rows` by `num_columns`.

    Rows are the sources and columns the targets, or with `reverse` the other way round. Both
    directions share one plan.
    """

    edge_index: Annotated[Tensor, "Tensor edges"]
    num_rows: Annotated[int, "SymInt sources"]
    num_columns: Annotated[int, "SymInt targets"]
    reverse: bool = False

    @property
    def num_edges(self) -> int:
        return self.edge_index.shape[1]

    @property
    def num_sources(self) -> int:
        return self.num_columns if self.reverse else self.num_rows

    @property
    def num_targets(self) -> int:
        return self.num_rows if self.reverse else self.num_columns

    @property
    def sources(self) -> Tensor:
        return self.edge_index[1 if self.reverse else 0]

    @property
    def targets(self) -> Tensor:
        return self.edge_index[0 if self.reverse else 1]

    def is_loop(self) -> Tensor:
        return self.edge_index[0] == self.edge_index[1]

    def reversed(self) -> "Edges":
        return Edges(self.edge_index, self.num_rows, self.num_columns, not self.reverse)

    def replaced(self, edge_index: Tensor) -> "Edges":
        """Other edges between the same nodes."""
        return Edges(edge_index, self.num_rows, self.num_columns, self.reverse)

    def part(self, chunk: slice) -> "Edges":
        return self.replaced(self.edge_index[:, chunk])

    def plan(self) -> _native.Plan:
        return plans.plan_of(self.edge_index, self.num_rows, self.num_columns)

    def derived(
        self, name: Hashable, compute: Callable[[], Derived], variant: object = None
    ) -> Derived:
        """`compute()`, kept for as long as these edges are, or until `variant` changes."""
        key = name, self.reverse
        return plans.derived(
            self.edge_index, self.num_rows, self.num_columns, key, compute, variant
        )


def planned_edges(
    op: str, edge_index: Tensor, num_rows: int, num_columns: int, reverse: bool = False
) -> Edges:
    """For a bare `edge_index`. It is planned through the cache, if it can be read now."""
    if is_eager_cpu(edge_index):
        try:
            edge_index = plans.cached_planned_edges(edge_index, num_rows, num_columns)
        except (IndexError, MemoryError) as error:
            raise in_the_name_of(op, error) from None
    return Edges(edge_index, num_rows, num_columns, reverse)
