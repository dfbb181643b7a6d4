"""Scores of rankings. A tie never favours the truth."""

import re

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


def retrieval_names(cutoff: int) -> tuple[str, str]:
    return f"recall@{cutoff}", f"ndcg@{cutoff}"


def cutoff_in(name: str) -> int | None:
    found = re.fullmatch(r"(?:recall|ndcg)@([1-9][0-9]{0,17})", name)
    return int(found[1]) if found else None


def retrieval(owners: Tensor, places: Tensor, counts: Tensor, cutoff: int) -> Metrics:
    """Means over users, who want `counts` items. Those found have an owner, and a place from 0."""
    is_shown = places < cutoff
    wanted, shown = counts[owners[is_shown]].numpy(), places[is_shown].numpy()
    ideal = np.cumsum(1 / np.log2(np.arange(min(cutoff, int(counts.max()))) + 2))
    gains = 1 / np.log2(shown + 2) / ideal[np.minimum(wanted, len(ideal)) - 1]
    recall, ndcg = retrieval_names(cutoff)
    return {recall: float((1 / wanted).sum() / len(counts)), ndcg: float(gains.sum() / len(counts))}
