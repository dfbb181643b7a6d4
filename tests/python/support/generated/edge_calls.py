"""Calls on a tensor `x` that has a row for each edge, as source text.

Beside the operands of `calls`: `j` and `i` are the edges' sources and targets among `m` nodes, and
`a` and `b` have a row like x's for each node. `e` has three columns for each edge, `keeps` is a
mask, and `d` is x's last size. `lin` is a new linear map, and `bn` a new batch norm.
"""

from generated.calls import lines

GATHERS = lines("""
    a[j]; a[j]; a[i]; a[j, :]; a.index_select(0, j); torch.index_select(a, 0, i); a[j.int()]
    torch.index_select(input=a, dim=-a.ndim, index=j); a[j] - a[i]; a[j] + b[i]; a[j] * b[i]
    torch.cat([a[i], a[j]], -1); torch.cat([a[i], a[j] - a[i]], -1); a[j].detach(); a[j - m]
    a.tanh()[j]; a[:, :5][j]; a[j] * c; a[:, None][j]; a.view(m, 2, -1)[j]; a[:, 0][j]
    F.embedding(j, a) * a[i]; a[i] + F.embedding(j, a, 0); a.mT.contiguous().mT.index_select(0, j)
""")
# What the rewrites look for, and what comes close to it.
PATTERNS = lines("""
    lin(x); lin(x, d); lin(x, 1); lin(x).relu(); lin(lin(x)); lin(lin(x).tanh()); lin(a[j], d) + x
    lin(torch.cat([x, a[i]], -1)); lin(torch.cat([a[i], a[j], x], -1)); lin(x - a[i]); lin(x + y)
    lin(torch.cat([a[i], a[j] - a[i]], -1)); lin(a[j] - a[i], d) * x; lin(a[j] + b[i] + x)
    lin(torch.cat([a[i], a[j], lin(e)], -1)); lin(torch.cat([a[i], b[j], e], -1)); lin(e, d) + x
    lin(torch.cat([a[i], a[j]], -1)[..., 1:]); lin(torch.cat([a[i], x], -1)[..., :d]); lin(x + v)
    lin(torch.cat([x, x], -1)); lin(torch.cat([a[j], a[j].sin(), a[i]], -1)); lin(x - x)
    torch.cat([lin(torch.cat([a[i], a[j]], -1)), lin(torch.cat([b[i], b[j]], -1))], -1)
    torch.stack([lin(a[i] + x, 6), lin(b[i] + x, 6)], 1); lin(a[j] + b[i]).detach() * lin(x, 1)
    lin(lin(a[j]).relu(), d) * x; lin(a[j].abs().sqrt()); lin(F.layer_norm(a[j], [d])); lin(x * y)
    lin(a[j].erf()); lin(a[j].max(-1, True)[0]); lin(F.dropout(a[j], 0.3)); lin(a[j] * v + v)
    (a[j] * b[i]).sum(-1); (a[j] * a[i]).sum(-1, keepdim=True) * x; (a[i] * b[i]).sum(-1)
    (a[j] * b[i]).view(n, 2, -1).sum(-1); (a[j] * b[i]).view(n, 2, -1).sum(1); (x * y).sum(-1)
    a[j] * c; c * a[j]; a[j] * lin(x, 1).sigmoid(); a[j].view(n, 2, -1) * e[:, :2, None]
    (x.view(n, 1, -1) @ lin(e, 4 * d).view(n, d, 4)).squeeze(1); x * keeps.view(c.shape)
    torch.bmm(a[j].view(n, 1, d), lin(lin(e).relu(), 6 * d).view(n, d, 6))[:, 0]
    torch.matmul(lin(e, 3 * d).view(n, 3, d), x.view(n, d, 1)); x + keeps.view(c.shape)
    x.view(n, 2, -1) @ y.view(n, -1, 2); (x.unsqueeze(-1) * lin(e, 2 * d).view(n, d, 2)).sum(1)
    bn(x); bn(lin(x)).relu(); bn(lin(bn(lin(x)).tanh())); bn(a[j]); bn(bn(bn(bn(x).sin()) + y))
    bn(lin(torch.cat([a[i], a[j] - a[i]], -1))); bn(F.dropout(x, 0.2)); bn(x).detach() * x
    x - scatter(x, i, 0, m, "mean")[i]; x * scatter(x.tanh(), j, 0, m)[i]; x + x[j]; x[i] * x
    x / (scatter(x.abs(), i, 0, m)[i] + 1); x[torch.arange(n).flip(0)] + x.sin()
    softmax(x, i); softmax(x, i, num_nodes=m) * y; softmax(x, j, None, m) * a[j]; softmax(c, i) * x
    softmax(lin(x, 1), i, None, m) * a[j]; softmax(softmax(x, i), j); softmax(x, i, dim=-x.ndim)
    a[j] * softmax((a[j] * b[i]).sum(-1, keepdim=True) / 3, i, None, m); x * softmax(x * s, i)
    F.leaky_relu_(a[j] + b[i], 0.2)
    a[j] * softmax(F.leaky_relu(a[..., :1][j] + b[..., :1][i], 0.2), i, None, m)
    a[j] * softmax(-2 * (b[j] * a[i]).sum(-1, keepdim=True).tanh(), i, None, m)
    a[j].view(n, 2, -1) * softmax((b[j] * b[i]).view(n, 2, -1).sum(-1) * 0.3, i, None, m)[..., None]
    a[j] * F.dropout(softmax(lin(x, 1), i, None, m), 0.3); b[i] * softmax(lin(x, 1), i, None, m)
    scatter_softmax(x, i, 0); (x - y).norm(dim=-1, keepdim=True); (a[j] - a[i]).pow(2).sum(-1)
    torch.linalg.norm(x + v, dim=-1); torch.linalg.vector_norm(x + v, 1, dim=1); x.norm(2, dim=1)
    torch.norm(x, p="fro", dim=-1, keepdim=True); torch.linalg.norm(x + v, ord=3, dim=-1)
    x.repeat(*[1] * (x.ndim - 1), 2); x[:, None].repeat(1, 2, *[1] * (x.ndim - 1)); x.repeat(2, 1)
    torch.einsum("e...,e...->e", x, y); x.masked_fill(keeps.view(c.shape), 0.5); x.cumsum(-1)
    x.float().double(); x.double().float() * 2; x.flip(-1); x * (y > 0.1); x[keeps]
    F.linear(x.view(n, 2, -1), w[:, : d // 2], w[:, 0]); x.view(n, 2, -1) @ v[: d // 2]
    F.layer_norm(x.view(n, 2, -1), (2, d // 2), v.view(2, -1)); F.prelu(x.view(n, 2, -1), v[:2])
    x.view(n, 2, -1).softmax(1); F.normalize(x.view(n, -1, 2) + 0.1, dim=1)
    x.view(n, 2, -1).amax(1)
    torch.stack([x, y], -1).mean(-1); torch.cat([x.view(n, 2, -1), y.view(n, 2, -1)], -1)
""")
VIEWS = lines("""
    x[:, :3]; x[:, 1::2]; x[:, 0]; x[..., -2:]; x[:, None]; x[..., None]; x[:, :0]; x[:, :]
    x.split(3, -1); x.chunk(2, dim=-1); torch.split(x, [1, d - 1], -1); x.tensor_split(2, 1)
    x.view(n, 2, -1).unbind(1); x.select(1, -1); x.narrow(1, 1, 2); x.split(n); x.chunk(2)
    x[:, None].expand(n, 3, *x.shape[1:]); x[..., :1].expand_as(y); x.expand(2, *x.shape)
    x[:, 1::2].reshape(n, -1); x.view(n, 2, -1)[..., :2].reshape(n, -1); x.unflatten(-1, (2, -1))
    x.view(n, 2, -1)[..., :2].view(n, -1); x[:, 1:].contiguous(); x[:, 1:].flatten(1)
    x[:, None].expand(n, 2, *x.shape[1:]).reshape(n, -1); x[:, 1:].detach(); x[:, 2:][:, :2]
    x.view(n, 2, -1).transpose(1, 2); x.view(2 * n, -1); x[:, 1:].clone(); x[:, 1:].to(x.dtype)
    x[..., :2].mul_(2); x.chunk(2, -1)[0].add_(1); x[..., :1].expand_as(x).add_(1)
    x[..., :1].expand_as(x) * y; x.view(n, -1, 2)[:, :, 0].relu_(); x[:, :1].squeeze()
""")
_ZEROS, _SPREAD = "x.new_zeros(m, *x.shape[1:])", "i.view(c.shape).expand_as(x)"
# At a zero, PyG shares an extreme's gradient with the tensor that it fills.
AGGREGATIONS = lines(f"""
    scatter(x, i, 0, m); scatter(x, i, 0, m); scatter(x, i, 0, m, "mean"); scatter(x, i)
    scatter(x, i, dim=0, dim_size=m, reduce="mean"); scatter(x + 0.37, i, 0, m, "max")
    scatter(x + 0.37, i, 0, m, "min"); scatter(x, j, 0, m + 3, "add"); scatter(x, i, -x.ndim, m)
    scatter(x.tanh() / 9 + 1, i, 0, m, "mul"); scatter(x, i // 8, 0, None, "mean")
    {_ZEROS}.index_add_(0, i, x); a.index_add(0, i, x); torch.index_add(a, 0, i.int(), x)
    (a * 2).index_add_(0, i, x); a.index_add(0, i, x, alpha=2); a.index_add(0, index=i, source=x)
    {_ZEROS}.scatter_add_(0, {_SPREAD}, x); a.scatter_add(0, {_SPREAD}.contiguous(), src=x)
    a.scatter_add(0, torch.randint(m, x.shape), x); a.scatter_reduce(0, {_SPREAD}, x, "sum")
    a.scatter_reduce(0, {_SPREAD}, x, "mean", include_self=False); a.index_reduce(0, i, x, "mean")
    (a * 2).scatter_reduce_(0, {_SPREAD}, x, reduce="mean", include_self=False)
    a.scatter_reduce(0, {_SPREAD}, x, "sum", include_self=False); a.index_reduce(0, i, x, "amax")
    a.index_reduce(0, i, x, "mean", include_self=False); a.scatter_reduce(0, {_SPREAD}, x, "amin")
    scatter(y, i, 0, m).index_add_(0, j, x); (a * 2)[:].index_add_(0, i, x)
    torch_scatter.scatter_add(x, i, 0, dim_size=m); torch_scatter.scatter_mean(x, i, dim=0)
    torch_scatter.scatter(x, i, 0, None, m, "sum"); torch_scatter.scatter_add(x, i, 0, a * 2)
    aggr.SoftmaxAggregation(0.7)(x, i, None, m, 0); aggr.VarAggregation()(x, i, None, m, 0)
    aggr.MultiAggregation(["mean", "max", "min", "sum"])(x + 0.37, i, None, m, 0)
    aggr.MultiAggregation(["var", "mean"], mode="sum")(x, i, None, m, 0)
    aggr.MultiAggregation(["std", "max"])(x + 0.37, i, dim_size=m, dim=0)
    bn(aggr.MultiAggregation(["mean", "var"])(x, i, None, m, 0).relu())
    lin(aggr.MultiAggregation(["mean", "sum"])(x, i * 0, None, 1, 0).tanh())[0]
    aggr.PowerMeanAggregation(2.0)(x, i, None, m, 0)
""")
WRONG = lines(f"""
    a[j + m]; a[j - 2 * m]; a.index_select(0, j - m); a.index_select(0, j.double())
    a[j, :, :, :, :]
    a.index_select(0, j[None]); scatter(x, i, 0, 2); scatter(x, i[1:], 0, m); scatter(x, i - m)
    scatter(x, i, 0, m, "median"); scatter(x, i[None]); scatter(x, i, 9); softmax(x, i, None, 2)
    softmax(x, i[1:]); softmax(x); a.index_add(0, i + m, x); a.index_add(0, i[1:], x)
    a.half().index_add(0, i, x); a[..., 1:].index_add(0, i, x); a.index_add(0, i - m, x)
    a.detach().requires_grad_().index_add_(0, i, x); a.index_add(0, i); a.index_add(0, i, x, 1, 2)
    a[:1].expand_as(a).index_add_(0, i, x); a.scatter_add(0, i, x); a.index_reduce(0, i, x, "sum")
    scatter(y, i, 0, m).scatter_reduce(0, {_SPREAD}, x, "sum", include_self=1)
    a.scatter_reduce(0, {_SPREAD}, x); scatter(y, i, 0, m).index_add(0, i, x, dim=0)
    a.scatter_reduce(0, {_SPREAD}, x, "sum", True); a.scatter_add(0, {_SPREAD}, source=x)
    a.index_add(0, i, x, dim=0); a.index_add(input=a, dim=0, source=x); a.index_add(0.0, i, x)
    F.batch_norm(x, v.detach(), None, training=True); F.batch_norm(x, None, None, v[1:], None, True)
    F.batch_norm(x, None, None, v.half(), None, True); x[:, d]; x.split([1, d], -1); x.select(1, d)
    F.batch_norm(aggr.MultiAggregation(["mean", "sum"])(x, i * 0) * 2, None, None, training=True)
    x.expand(n, d + 1); x.chunk(0, 1); x.unflatten(1, (77, -1)); x.repeat(1); x.repeat(1, -1)
    x[:, None] @ y[:, None]; torch.bmm(x, y); x[:, None] @ y[1:, :, None]; x + e[1:]; x[:, ::-1]
""")
