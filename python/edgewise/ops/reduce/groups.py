"""How rows fall into groups, as the ops take it."""

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor


@dataclass(eq=False)
class Groups:
    """Rows lie along `dim`. `tensor` holds each one's group, or if `by_ptr` the groups' bounds."""

    tensor: Annotated[Tensor, "Tensor groups"]
    by_ptr: bool = False
    dim: int = 0

    @property
    def op(self) -> str:
        return "segment" if self.by_ptr else "scatter"
