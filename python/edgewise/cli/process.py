"""What a command says about its process."""

import torch

from edgewise.dispatch.runtime import instruction_set


def describe_kernels() -> str:
    threads = torch.get_num_threads()
    return f"{instruction_set()}, {threads} thread{'' if threads == 1 else 's'}"
