"""Applying a B-spline kernel to each edge, in float32 or float64."""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import check_bounds
from edgewise.dispatch.chunks import Read, in_chunks, slices
from edgewise.dispatch.derived import Multilinear, given
from edgewise.dispatch.operands import Count
from edgewise.dispatch.samples import ROWS, WITH_REPEATS, sample_of


def _products(x: Tensor, matrices: Tensor) -> Tensor:
    """[edges, products, outputs]"""
    return (x[:, None, :, None] * matrices).sum(2)


def _weighted(x: Tensor, matrices: Tensor, basis: Tensor) -> Tensor:
    return (_products(x, matrices) * basis[:, :, None]).sum(1)


class Weighting(Multilinear, name="spline_weighting"):
    """out[e] is the sum over s of basis[e, s] * x[e] @ weight[index[e, s]]."""

    index: Tensor
    matrices: Count
    x: Tensor | None
    weight: Tensor | None
    basis: Tensor | None
    out: Tensor | None = None

    def allocate(self) -> Tensor:
        index, weight = self.index, self.weight
        if weight is None:
            x, out = given(self.x), given(self.out)
            return x.new_empty(self.matrices, x.shape[1], out.shape[1])
        width = index.shape[1] if self.basis is None else weight.shape[1 if self.x is None else 2]
        return weight.new_empty(index.shape[0], width)

    def native(self) -> Tensor:
        result, x, weight, out = self.allocate(), self.x, self.weight, self.out
        if x is None:
            x, weight, out = given(out), given(weight).transpose(1, 2), None
        _native.spline_weighting(self.index, x, weight, self.basis, out, result)
        return result

    def portable(self) -> Tensor:
        index, x, weight, basis, out = self.index, self.x, self.weight, self.basis, self.out
        if index.is_cpu:
            check_bounds("spline_weighting", "weight_index", index, self.matrices)
        # Written out, since einsum does not run under a batched gradient.
        if weight is None:
            outer = given(x)[:, :, None] * given(out)[:, None, :]
            terms = (given(basis)[:, :, None, None] * outer[:, None]).reshape(
                index.numel(), *outer.shape[1:]
            )
            return terms.new_zeros(self.matrices, *outer.shape[1:]).index_add(
                0, index.flatten(), terms
            )
        if x is None:
            inputs = (weight[index] * given(out)[:, None, None, :]).sum(3)
            return (inputs * given(basis)[:, :, None]).sum(1)
        if basis is None:
            return (_products(x, weight[index]) * given(out)[:, None, :]).sum(2)
        return _weighted(x, weight[index], basis)

    def on_device(self) -> Tensor:
        """The portable form gathers a matrix for each product, so few edges go at a time."""
        index, x, weight, basis = self.index, self.x, self.weight, self.basis
        if x is None or weight is None or basis is None:
            return self.portable()

        chunks = slices(index.shape[0], index.shape[1] * weight[:1].numel()) or [slice(0)]
        return in_chunks(_weighted, [Read(x), Read(weight, index), Read(basis)], chunks)


@sample_of(Weighting, WITH_REPEATS, (7, 3), (5, 3, 2), ROWS)
def _sample(edge_index: Tensor, x: Tensor, weight: Tensor, basis: Tensor) -> Tensor:
    return Weighting(edge_index.t(), 5, x, weight, basis).run()
