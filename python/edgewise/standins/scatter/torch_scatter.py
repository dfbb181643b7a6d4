"""Edgewise's stand-in for torch_scatter."""

import torch

from edgewise.standins import (
    reductions,
    testing,
    version,  # noqa: F401  It registers an operator.
)
from edgewise.standins.publishing import named, publish
from edgewise.standins.scatter import functions

__version__ = "2.1.2+edgewise"


_COMPOSITES = {
    "composite.logsumexp": named(functions, "scatter_logsumexp"),
    "composite.softmax": named(reductions, "scatter_softmax scatter_log_softmax"),
    "composite.std": named(reductions, "scatter_std"),
}
_FAMILIES = {
    "scatter": {
        **named(reductions, "scatter_sum scatter_mean scatter_min scatter_max scatter scatter_mul"),
        "scatter_add": reductions.scatter_sum,
    },
    "segment_coo": {
        **named(reductions, "segment_sum_coo segment_mean_coo segment_min_coo segment_max_coo"),
        **named(reductions, "segment_coo gather_coo"),
        "segment_add_coo": reductions.segment_sum_coo,
    },
    "segment_csr": {
        **named(functions, "segment_sum_csr segment_min_csr segment_max_csr"),
        **named(reductions, "segment_mean_csr segment_csr gather_csr"),
        "segment_add_csr": functions.segment_sum_csr,
    },
    "composite": {name: value for part in _COMPOSITES.values() for name, value in part.items()},
}
for _members in _FAMILIES.values():
    globals().update(_members)
__all__ = [name for members in _FAMILIES.values() for name in members] + ["__version__"]

publish(
    __name__,
    {
        **_FAMILIES,
        **_COMPOSITES,
        "utils": named(functions, "broadcast"),
        "testing": testing.testing_names([torch.float, torch.double]),
        "placeholder": {},
    },
)
