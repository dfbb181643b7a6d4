"""Where torch_scatter's conventions stay, and where its faults do not."""

from math import inf

import torch
from packages import INDEX, PTR, SRC, torch_scatter


def test_conventions_stay_and_faults_go():
    assert torch_scatter.scatter_max(SRC, INDEX)[1].tolist() == [1, 3, 2]
    assert torch_scatter.scatter_logsumexp(torch.tensor([-inf, -inf, 1]), INDEX).tolist() == [
        -inf,
        0,
        1,
    ]
    assert torch_scatter.scatter_max(torch.tensor([1, torch.nan, 2]), INDEX)[0][0].isnan()
    assert torch_scatter.scatter_sum(SRC * 1j, INDEX).tolist() == [6j, 0, 2j]
    assert torch_scatter.segment_csr(SRC, PTR[:1]).shape == (0,)
    ties = torch.ones(3, requires_grad=True)
    torch_scatter.scatter(ties, INDEX, reduce="max").mul_(2).sum().backward()
    assert ties.grad.tolist() == [1, 1, 2]
