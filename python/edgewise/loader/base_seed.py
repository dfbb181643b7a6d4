"""The one number that an epoch's random streams are derived from."""

import torch


def draw_base_seed(generator: torch.Generator | None = None) -> int:
    """As torch's DataLoader and RandomSampler draw theirs, so that a shuffle has torch's order.

    The ops' `draw_seed` gives other values, and takes no generator.
    """
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))
