"""Drawing the same number of columns from each row. TorchScript compiles it."""

import torch
from torch import Tensor


def draw_columns(ptr: Tensor, columns: Tensor, lengths: Tensor, rows: Tensor, count: int) -> Tensor:
    """[rows, count], with replacement. `lengths` is `ptr.diff()`. An empty row gives its number."""
    starts, choices = ptr[:-1][rows].unsqueeze(1), lengths[rows].unsqueeze(1)
    own = rows.unsqueeze(1).expand(-1, count)
    if columns.numel() == 0:
        return own.clone()
    steps = torch.randint(1 << 62, own.shape, device=columns.device) % choices.clamp(min=1)
    return torch.where(choices > 0, columns[(starts + steps).clamp(max=columns.numel() - 1)], own)
