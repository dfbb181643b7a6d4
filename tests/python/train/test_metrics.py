import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from edgewise.train.metrics import ranks, separation


@pytest.mark.parametrize("levels", [1, 5, 10_000])
def test_separation_is_scikit_learns(levels):
    true, false = torch.randint(levels, (40,)).float(), torch.randint(levels, (30,)).float()
    truth, scores = [1] * 40 + [0] * 30, torch.cat([true, false])
    assert separation(true, false) == pytest.approx(
        {
            "auc": roc_auc_score(truth, scores),
            "average_precision": average_precision_score(truth, scores),
        }
    )


@pytest.mark.parametrize("levels", [1, 5, 10_000])
def test_ranks_average_over_every_place_in_a_tie(levels):
    scores = torch.randint(levels, (30, 101))
    places = [torch.arange(1, 102.0)[row.sort(descending=True).values == row[0]] for row in scores]
    gains = {"mrr": torch.reciprocal} | {f"hits@{k}": lambda p, k=k: p <= k for k in (1, 10, 50)}
    expected = {
        name: sum(gain(own).double().mean().item() for own in places) / 30
        for name, gain in gains.items()
    }
    assert ranks(scores) == pytest.approx(expected)
