"""x [nodes, heads, columns] . vectors [count, heads, columns] -> [count, nodes, heads]"""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive, save_inputs


def _allocate(x: Tensor, vectors: Tensor) -> Tensor:
    return x.new_empty(vectors.shape[0], *x.shape[:2])


def _head_scores(x: Tensor, vectors: Tensor) -> Tensor:
    out = _allocate(x, vectors)
    _native.head_scores(x, vectors, out)
    return out


head_scores = Primitive(
    "head_scores",
    "(Tensor x, Tensor vectors) -> Tensor",
    native=_head_scores,
    allocate=_allocate,
    portable=lambda x, vectors: (x * vectors.unsqueeze(1)).sum(-1),
    save=save_inputs,
    backward=lambda ctx, grad: head_scores_backward(*ctx.saved_tensors, grad),
)


def _allocate_gradients(x: Tensor, vectors: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(vectors.shape)


def _gradients(x: Tensor, vectors: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    gradients = _allocate_gradients(x, vectors, grad)
    _native.head_scores_backward(x, vectors, grad, *gradients)
    return gradients


def _portable_gradients(x: Tensor, vectors: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return (grad.unsqueeze(-1) * vectors.unsqueeze(1)).sum(0), (grad.unsqueeze(-1) * x).sum(1)


head_scores_backward: Primitive[..., tuple[Tensor, Tensor]] = Primitive(
    "head_scores_backward",
    "(Tensor x, Tensor vectors, Tensor grad) -> (Tensor, Tensor)",
    native=_gradients,
    allocate=_allocate_gradients,
    portable=_portable_gradients,
)
