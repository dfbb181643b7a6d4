"""Each user's best items, of those that the store does not link them to."""

from collections.abc import Iterator

import pyarrow as pa
import torch
from torch import Tensor

from edgewise.ingest.files import row_ranges
from edgewise.ops.ranking.functions import best_strangers
from edgewise.store.store import Store
from edgewise.train.link_split import LinkSplit
from edgewise.train.predictions import all_links, as_shown, ends_for_scores
from edgewise.train.predictor import Predictor

_OWN_COLUMNS = "rank", "score"


def _columns_for(store: Store) -> list[str]:
    kinds = store._manifest.get("kinds")
    names = [*(kinds["names"] if kinds else ()), *_OWN_COLUMNS]
    return names if len(set(names)) == 4 else ["source", "target", *_OWN_COLUMNS]


def best_for(predictor: Predictor, count: int, users: Tensor | None) -> Iterator[pa.Table]:
    """For these users in this order, or else for all."""
    store, split = predictor.store, LinkSplit(predictor.store, 0)
    items, known, columns = split.targets, split.by_source(), _columns_for(store)
    users = torch.arange(len(split.sources)) if users is None else users
    nodes = torch.cat([users[users < items.start].unique(), torch.arange(items.start, items.stop)])
    sources, targets = ends_for_scores(predictor, all_links(predictor), nodes)
    length, short = min(count, len(items)), 0
    for part in row_ranges(len(users), len(columns) * length):
        own = sources[torch.searchsorted(nodes, users[part])]
        best = best_strangers(known, users[part], length, items, own, targets[-len(items) :])
        is_filled = best.nodes >= 0
        short += int((is_filled.sum(1) < count).sum())
        owners, places = is_filled.nonzero().T
        ends = users[part][owners], best.nodes[is_filled]
        numbers = places + 1, as_shown(predictor, best.scores[is_filled])
        ids = (store.ids.take(end.numpy()) for end in ends)
        yield pa.table([*ids, *(each.numpy() for each in numbers)], columns)
    if short:
        predictor.notes.append(
            f"for {short:,} of {len(users):,}, fewer than {count:,} are left to recommend"
        )
