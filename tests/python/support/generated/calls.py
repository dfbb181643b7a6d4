"""Calls on a tensor `x`, as source text.

`y` has x's shape, `v` is a row, `c` a column, `s` a scalar and `w` a matrix. `n` counts x's rows,
`k` is a few of them, and `ids` and `mask` select some.
"""

import numpy as np
import torch
from torch.nn import functional


def lines(text):
    return [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]


def _spelled(names, arguments="", on="x"):
    """As a function, with and without a keyword, and as a method, wherever it exists."""
    rest = f", {arguments}" if arguments else ""
    firsts = [on, f"input={on}"] if "=" in arguments or not arguments else [on]
    for name in names.split():
        for home, prefix in ((torch, "torch"), (functional, "F")):
            if hasattr(home, name):
                yield from (f"{prefix}.{name}({first}{rest})" for first in firsts)
        if hasattr(torch.Tensor, name):
            yield f"{on}.{name}({arguments})"


_POSITIVE = "(x.abs() + 0.5)"
FUSABLE = lines("""
    x.relu(); F.relu(x); torch.relu(x); F.elu(x); F.elu(x, 0.5); F.elu(x, alpha=0)
    F.leaky_relu(x); F.leaky_relu(x, 0.2); F.leaky_relu(x, negative_slope=2); F.leaky_relu(x, 0)
    F.dropout(x, 0.3); F.dropout(x); F.dropout(x, p=0.6, training=True); torch.dropout(x, 0.2, True)
    F.dropout(x.relu(), 0.4); F.dropout(F.elu(x), 0.4) + y; y + x.relu(); F.dropout(x + v, 0.1)
    x + y; y + x; x + v; v + x; x + x; torch.add(x, y); x.add(v); sum([x, y, x]); x + y + v + v
    F.linear(x, w); F.linear(x, w, w[:, 0]); F.linear(input=x, weight=w, bias=None); x @ w.t()
    torch.matmul(x, w.t()); x.matmul(w.t()) + w[:, 0]; F.linear(x, w).relu()
    torch.stack([x, y]).sum(0); torch.stack([x, y, x], dim=0).sum(dim=0); torch.stack([x]).sum(0)
    torch.stack(tensors=[x, y]).sum(0); torch.sum(input=torch.stack([x, y]), dim=0)
""")
ROW_WISE = [
    *_spelled("sigmoid tanh gelu silu selu celu mish softplus softsign relu6 hardtanh hardswish"),
    *_spelled("hardsigmoid logsigmoid square abs neg clone"),
    *_spelled("tanhshrink softshrink hardshrink sin cos erf nan_to_num"),
    *_spelled("norm std var", "dim=-1"),
    *_spelled("exp expm1", on="x.tanh()"),
    *_spelled("log log1p sqrt rsqrt reciprocal", on=_POSITIVE),
    *_spelled("clamp clip", "min=-0.31, max=0.72"),
    *_spelled("clamp_min clamp_max", "0.13"),
    *(each for other in "yvcs2" for each in _spelled("add sub mul", other)),
    *(each for other in "vcs2" for each in _spelled("div", other)),
    *_spelled("maximum minimum max min", "other=v"),
    *_spelled("softmax log_softmax sum mean amax amin argmax argmin logsumexp max min", "dim=-1"),
    *_spelled("sum mean amax logsumexp max argmin", "1, True"),
    *_spelled("softmax sum mean max", "0"),
    *lines("""
        abs(x); -x; x - y; 1 - x; v - x; x * y; 2 * x; c * x; x / 3; 1 / (x.abs() + 1); x ** 2
        2 ** x.tanh(); x.pow(2); torch.pow(x.abs() + 1, s); x * True; x * np.float64(2); x + 1
        torch.add(x, y, alpha=2); x.sub(other=y, alpha=0.5); torch.addcmul(x, y, v, value=0.5)
        torch.lerp(x, y, 0.3); x.lerp(v, c); x.clamp(min=-v); x + v[None]; x * v[None, None]
        x.float(); x.double(); x.cpu(); x.contiguous(); x.to("cpu"); x.to(torch.float64, copy=True)
        x.type_as(y); x.type_as(ids); v.type_as(x); x.norm(1, dim=1, keepdim=True); x.std(0)
        x.var(dim=1, unbiased=False); x.std(1, keepdim=True); x.norm(2, 1); x.norm(); v.expand_as(x)
        x.new_zeros(3); x.new_ones(n, 2); x.new_full([2], 3); x.new_tensor([1]); x.new_tensor(y)
        torch.zeros_like(x); torch.ones_like(input=x); torch.full_like(x, 2); torch.rand_like(x)
        torch.randn_like(x); torch.empty_like(x).zero_(); x.new_empty(0); y.reshape_as(x)
        x.to(y); x.to(dtype=torch.float32); x.to(torch.device("cpu"), non_blocking=True)
        x.float() + y; x.float() * s; x.sum(-1, dtype=torch.float64); x.sum(axis=-1); x.sum()
        x.sum((-1,)); x.mean(-1, keepdims=True); x.sum(torch.tensor(0)); x.max(torch.tensor(0))
        x.max(dim=torch.tensor(0)); x.amax(torch.tensor(-1)); x.softmax(-1, torch.float64)
        F.normalize(x + v); F.normalize(x + v, 1, -1); F.normalize(x + v, dim=0)
        torch.cat([x, y], -1); torch.cat((y, x), dim=1); torch.concat([x, x], 1); torch.cat([x, y])
        torch.cat(tensors=[x, c], axis=1); torch.cat([x, torch.empty(0)], 1); torch.cat([x], 1)
        torch.stack([x, y]); torch.stack([x, y], -1); torch.stack([y, x], 1).mean(1)
        torch.stack([x, y]).mean(0); torch.stack([x, v + y]).max(0); torch.stack([x, y]).sum(1)
        torch.stack([x, y]).softmax(0); torch.stack([x, y]).sum(-1); torch.stack([x, y]).relu()
        torch.stack([x, y]).sum(0, keepdim=True); torch.stack([x, y.float()]).sum(0)
        F.prelu(x, s); x.prelu(v); F.layer_norm(x, x.shape[-1:]); F.layer_norm(x, x.shape)
        F.layer_norm(x, [x.shape[-1]], v, bias=v); F.rms_norm(x, x.shape[-1:], v, 0.1)
        F.batch_norm(x, v.detach(), v.detach(), v, v); F.batch_norm(x, None, None, training=True)
        F.leaky_relu(x, -0.3); F.elu(x, -1.0); F.gelu(x, approximate="tanh"); F.softplus(x, 2, 1)
        F.dropout(x, 0.5, False); F.dropout(x, 0); F.dropout(x, 1)
        torch.dropout(x, p=.5, train=True)
        F.linear(x, v); F.linear(x, w, s); x @ v; x.t() @ y; F.linear(w, x); x.mm(w.t())
        torch.where(x > 0.1, x, y); torch.add(x.detach(), 1, out=torch.empty(0, dtype=x.dtype))
    """),
]
IN_PLACE = lines("""
    x.relu_(); torch.relu_(x); F.relu(x, True); F.relu(x, inplace=True); F.elu(x, inplace=True)
    F.leaky_relu(x, 0.1, True); F.leaky_relu_(x); F.silu(x, inplace=True); F.elu_(x)
    F.selu(x, True); F.mish(x, True); F.relu6(x, inplace=True); F.hardtanh(x, -0.4, 0.6, True)
    F.hardswish(x, True); F.hardsigmoid(x, inplace=True)
    F.dropout(x, 0.3, True, True); F.dropout(x, 0.3, False, inplace=True)
    x.add_(y); x.add_(v, alpha=2); x.__iadd__(y); x.__iadd__(1); x.sub_(v); x.__isub__(c)
    x.mul_(2); x.mul_(v); x.__imul__(c); x.div_(s); x.__itruediv__(2); x.add_(x); y.add_(x)
    x.sigmoid_(); x.tanh_(); torch.sigmoid_(x); torch.tanh_(input=x); x.clamp_(min=0.1)
    x.add_(v.double()); x.copy_(y); x[:k].zero_(); x[1:k].mul_(2); x.detach().mul_(2)
    x.__setitem__(mask, 0.25) or x; x.__setitem__(slice(k), y[:k] * 2) or x; x.unsqueeze_(1)
    x.requires_grad_(); x.view(n, -1).add_(1); x[0].add_(s); x[:k][1:].relu_()
""")
SELECTIONS = lines("""
    x[:k]; x[:k]; x[:k]; x[k : 2 * k]; x[-k:]; x[k]; x[-1]; x[:k, :1]; x[1:k, 0]; x[:k, ..., None]
    x[mask]; x[mask]; x[ids]; x[ids]; x[ids, :]; x[-1 - ids]; x[ids.int()]; x[ids.numpy()]
    x[mask.numpy()]; x[ids[:0]]; x[mask & False]; x[ids.tolist()]; x[ids[:, None]]; x[ids, 0]
    x[:k:2]; x[:0]; x[: n + 5]; x[: n // 2]; x[: torch.tensor(k)]; x[: np.int64(k)]; x[ids[0]]
    x.index_select(0, ids); torch.index_select(x, dim=-x.ndim, index=ids); x.index_select(0, ids[0])
    x[ids, ids * 0]; x[mask, :1]; x[ids, ..., None]; x[range(k)]; x[[0, -1]]; x[np.int64(k)]
    x[torch.stack([ids, ids + 1])[0]]; x[torch.stack([ids, ids]).t()]; x[1 : 3 * k : 3, -1]
    x[ids[:, None], ids[:2] * 0]; x[mask, ids[:1] * 0]; x[ids, None]; x[ids, ...]; x[:k, ids * 0]
    x.narrow(0, 1, k); torch.narrow(x, dim=0, start=0, length=k); x.narrow(0, -k, k)
    x[:k][1:]; x[:k][ids % k]; x[:k].detach(); x[:k].view(-1); x[:k, :1].reshape(-1); x[:k].cpu()
    x[ids] * x[ids.flip(0)]; x[:k] + x[k : 2 * k]; torch.cat([x[:k], y[:k]]); x[:k].argmax(-1)
    F.embedding(ids, x); x.split(k)[0]; x.gather(0, ids[:, None]); x[:k].t(); x[:k].clone()
""")
VIEWS = lines("""
    x.detach(); torch.detach(x); x.view(n, -1); x.view(x.shape); x.view(-1); x.reshape(n, 1, -1)
    x.view(n, -1, 2); x.view(size=(n, -1)); torch.reshape(x, [n, -1]); x.flatten(1); x.flatten()
    x.squeeze(); x.squeeze(-1); torch.squeeze(input=x); x.unsqueeze(1); x.unsqueeze(0); x.data
    x.unsqueeze(-1).squeeze(-1); x.detach().view(n, -1); x[:, :1]; x[:]; x[...]; x[None]
    x.narrow(-1, 0, 1); x.transpose(0, -1); x.view_as(y); x.view(x.dtype)
""")
OF_SLICES = lines("""
    F.cross_entropy(x, ids[:1].expand(n) * 0); F.nll_loss(x, ids[:1].expand(n) * 0)
    F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()); F.mse_loss(x, y); F.l1_loss(x, v + y)
    F.binary_cross_entropy_with_logits(x, y.detach().sigmoid()); F.smooth_l1_loss(x, y)
    F.huber_loss(x, y, reduction="none"); F.kl_div(x, y.softmax(-1), reduction="sum")
    F.cosine_similarity(x + v, y + v); F.margin_ranking_loss(x, y, y.detach(), 0.3)
    x == x; x != 0.3; x < 0.3; x <= 0.3; x > v; x >= s; x.eq(0.3); torch.ne(x, 0.3); x.lt(s)
    x.le(s); x.gt(s); x.ge(s); x.isnan().any(); x.isfinite().all(); (x + v).std(); x.var()
    (x + v).norm(); (x + v).topk(1); (x + v).sort(); (x + v).argsort(); x.mm(w.t())
    torch.bmm(x[None], w.t()[None]); torch.tensor(x.tolist()); torch.tensor(x.flatten()[0].item())
    torch.tensor([torch.equal(x, x), x.allclose(x), bool(x.flatten()[0] > 0.3)])
    torch.tensor(float(x.detach().flatten()[0]))
""")
WRONG = lines("""
    x.relu(1); x.relu(inplace=True); x.relu(inplace=False); x.relu_(inplace=True); x.sigmoid(1)
    F.leaky_relu(x, "a"); F.elu(x, None); F.dropout(x, 1.5); F.dropout(x, -0.1); F.dropout(x, "a")
    x + torch.ones(n + 1, 1); x + torch.ones(2, x.shape[-1]); x * torch.ones(77); x + "a"; x + None
    x.add(); x.add(y, v); x.add(y, beta=1); x.add_(y, out=None); x.mul_(y[None, None]); x.add_(1j)
    x.mul_(); x.add_(input=y); x.tanh_(1); x - (x > 0); x.clamp(); x.matmul(); x @ 2
    x @ w[:, 1:].t()
    F.linear(x, w[:, 1:]); F.linear(x, w.half()); F.linear(x, w, torch.ones(77)); x @ w.long().t()
    F.linear(x, w, w[:, 0].half()); x.softmax(5); x.softmax(); x.sum(7); x.max(1, 2); x.sum(1.0)
    torch.cat([x, y[1:]], 1); torch.cat([x, v], 1); torch.stack([x, y[:2]]); torch.stack([x, y], 9)
    F.layer_norm(x, [77]); F.prelu(x, torch.ones(77)); F.batch_norm(x, None, None); x.to("nowhere")
    x[n]; x[-n - 1]; x[ids + n]; x[mask[1:]]; x[ids.double()]; x[:k, 999]; x[:k, 0, 0, 0, 0, 0]
    x[[n]]; x[ids, 999]; x[ids, ids + 999]; x[:k:0]; x[ids, :, :, :, :]; x.std(dim=9); x.type_as(1)
    x[:k, ::-1]; x[1.5:]; x["a"]; x.index_select(0, -1 - ids); x.index_select(0, mask)
    x.index_select(0, ids.numpy()); x.index_select(0, ids[None]); x.index_select(0, ids, 1)
    x.narrow(0, n, 2); x.narrow(0, 0, -1); x.narrow(0, 0); x.view(n, 77); x.view(); x.squeeze(9)
    x[:k].view(77, -1); x.detach(1); x.unsqueeze(9); x.item(); bool(x); x.size(9)
    x.backward(v[None, None, None])
""")
_NAMESPACE = {"torch": torch, "F": functional, "np": np}


def compiled(source, more_operands=(), more_names=None):
    """A function, and the names of the operands that it takes."""
    names = set(compile(source, "<generated>", "eval").co_names)
    operands = [name for name in (*"xyvcswnk", "ids", "mask", *more_operands) if name in names]
    namespace = _NAMESPACE | (more_names or {})
    return eval(f"lambda {', '.join(operands)}: {source}", namespace), operands
