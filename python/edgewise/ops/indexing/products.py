"""The scores of an inner-product decoder, with no row stored for each edge."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import NODES, WITH_REPEATS, sample_of


class InnerProducts(Fused[Tensor], name="inner_products"):
    """z [nodes, columns] of float32 or float64, edge_index [2, edges] -> [edges]"""

    z: Tensor
    edge_index: Tensor

    learned = ("z",)

    def allocate(self) -> Tensor:
        return self.z.new_empty(self.edge_index.shape[1])

    def native(self) -> Tensor:
        out = self.allocate()
        _native.inner_products(self.z, self.edge_index, out)
        return out

    def portable(self) -> Tensor:
        sources, targets = self.edge_index.long().unbind()
        return (self.z[sources] * self.z[targets]).sum(-1)


class InnerProductsBackward(Backward, name="inner_products_backward"):
    forward: InnerProducts
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call = self.forward
        _native.inner_products_backward(self.grad, call.z, call.edge_index, gradients["z"])


@sample_of(InnerProducts, WITH_REPEATS, NODES)
def _sample(edge_index: Tensor, z: Tensor) -> Tensor:
    return InnerProducts(z, edge_index).run()
