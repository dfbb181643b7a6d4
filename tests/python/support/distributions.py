"""A seeded chi-square test against an exact distribution."""

from collections import Counter

import numpy as np
from scipy.stats import chi2


def assert_drawn_from(draws, weights):
    """`weights` maps each outcome to its odds. Rare outcomes are pooled."""
    assert len(draws) >= 100, "too few draws to tell"
    counts, total = Counter(draws), sum(weights.values())
    assert all(weights.get(outcome, 0) > 0 for outcome in counts), "an impossible outcome"
    expected = np.array([len(draws) * (weight / total) for weight in weights.values()])
    seen = np.array([counts[outcome] for outcome in weights])
    is_rare = expected < 5
    assert seen[is_rare].sum() <= 8 + 3 * expected[is_rare].sum()
    statistic = ((seen - expected)[~is_rare] ** 2 / expected[~is_rare]).sum()
    assert statistic < chi2.isf(1e-5, max((~is_rare).sum() - 1, 1))
