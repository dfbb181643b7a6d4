"""The backend behind `torch.compile(model, backend="edgewise")`, which torch finds by entry point.

It works on Dynamo's graph, before autograd, so that the fused ops bring their own derivatives.
"""

from collections.abc import Sequence

from torch import SymInt, Tensor, _inductor, fx
from torch._inductor.compile_fx import compile_fx

from edgewise.fusion.compiled.rewrite import fuse_message_passing


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Tensor | SymInt],
    *,
    mode: str | None = None,
    options: dict[str, object] | None = None,
) -> object:
    """Fuses each expression on edges, and hands the graph to Inductor."""
    fuse_message_passing(module)
    patches = _inductor.list_mode_options(mode) if mode not in (None, "default") else {}
    patches |= {name.replace("-", "_"): value for name, value in (options or {}).items()}
    return compile_fx(module, example_inputs, config_patches=patches)
