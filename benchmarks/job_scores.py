"""Scoring recommendations, and the simple ways to make them, with no code of Edgewise's.

Interactions are dense boolean matrices of users by items.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds

CUTOFF = 20
SVD_RANKS = 8, 16, 32, 48, 64, 96, 128


def top_of(scores, known):
    return np.argsort(np.where(known, np.inf, -scores), axis=1, kind="stable")[:, :CUTOFF]


def judged(top, wanted):
    """Recall and NDCG, as means over the users who want something."""
    counts, discounts = wanted.sum(1), 1 / np.log2(np.arange(CUTOFF) + 2)
    hits, counts = np.take_along_axis(wanted, top, 1)[counts > 0], counts[counts > 0]
    ideal = discounts.cumsum()[np.minimum(counts, CUTOFF) - 1]
    return [float((hits.sum(1) / counts).mean()), float((hits @ discounts / ideal).mean())]


def by_popularity(seen):
    return np.broadcast_to(seen.sum(0), seen.shape)


def by_svd(seen, rank):
    left, values, right = svds(csr_matrix(seen, dtype=float), rank, v0=np.ones(min(seen.shape)))
    return left * values @ right


def best_rank(train, validation):
    return max(SVD_RANKS, key=lambda rank: judged(top_of(by_svd(train, rank), train), validation))
