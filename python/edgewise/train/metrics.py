"""Scores of rankings. A tie never favours the truth."""

import numpy as np
from torch import Tensor

Metrics = dict[str, float]

LOWER_IS_BETTER = frozenset(["rmse", "mae"])
SEPARATION = "auc", "average_precision"
_CUTS = 1, 10, 50
RANKS = "mrr", *(f"hits@{cut}" for cut in _CUTS)


def separation(true: Tensor, false: Tensor) -> Metrics:
    """The area under the ROC curve, and average precision. Without both kinds there are none."""
    if len(true) == 0 or len(false) == 0:
        return {}
    of_true, of_false = np.sort(true.numpy()), np.sort(false.numpy())
    below, not_above = of_false.searchsorted(of_true), of_false.searchsorted(of_true, "right")
    found = len(of_true) - of_true.searchsorted(of_true)
    return {
        "auc": float((below + not_above).mean() / 2 / len(of_false)),
        "average_precision": float((found / (found + len(of_false) - below)).mean()),
    }


def ranks(scores: Tensor) -> Metrics:
    """Of each row's first score among the others. Ties are broken at random, in expectation."""
    if len(scores) == 0:
        return {}
    true, false = scores[:, :1], scores[:, 1:]
    better, places = (false > true).sum(1).numpy(), (false == true).sum(1).numpy() + 1
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, scores.shape[1] + 1))])
    hits = {f"hits@{cut}": float(((cut - better) / places).clip(0, 1).mean()) for cut in _CUTS}
    return {"mrr": float(((harmonic[better + places] - harmonic[better]) / places).mean()), **hits}
