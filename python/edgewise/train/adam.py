"""Adam, with its state by name. torch's class would import the compiler, which takes seconds."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_MEANS = "exp_avg", "exp_avg_sq"


class Adam:
    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        self._parameters, self._lr, self._decay = dict(model.named_parameters()), lr, weight_decay
        self._is_fused = next(model.parameters()).device.type in ("cpu", "cuda")
        self.state: dict[str, Tensor] = {}
        for name, values in self._parameters.items():
            device = values.device if self._is_fused else "cpu"
            self.state[f"{name}.step"] = torch.zeros((), device=device)
            self.state |= {f"{name}.{mean}": torch.zeros_like(values) for mean in _MEANS}

    def load(self, state: dict[str, Tensor]) -> None:
        for name, values in state.items():
            self.state[name].copy_(values)

    def zero_grad(self) -> None:
        for values in self._parameters.values():
            values.grad = None

    @torch.no_grad()
    def step(self) -> None:
        grads = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        means, squares, steps = (
            [self.state[f"{name}.{field}"] for name in grads] for field in (*_MEANS, "step")
        )
        adam(
            [self._parameters[name] for name in grads],
            list(grads.values()),
            means,
            squares,
            [],
            steps,
            fused=self._is_fused or None,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._lr,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )
