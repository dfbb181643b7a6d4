"""A trained model's predictions and embeddings, as tables by the user's ids."""

from collections.abc import Iterator

import pyarrow as pa
from torch import Tensor

from edgewise.ingest.files import row_ranges
from edgewise.ops.spmm.functions import sddmm
from edgewise.store.splits import TRAIN
from edgewise.train.affinity import Affinity, ends_of
from edgewise.train.identity import changes_since
from edgewise.train.link_split import LinkSplit, are_among
from edgewise.train.links import Links
from edgewise.train.objectives.labels import links_for_labels
from edgewise.train.predictor import Predictor

_MOST_PROBABILITY_COLUMNS = 200

Columns = dict[str, object]


def all_links(predictor: Predictor) -> Links:
    if predictor.details["shape"].outputs:
        return links_for_labels(predictor.store)
    links = Links.of(predictor.store)
    return links.where(links.edge_index[0] != links.edge_index[1])


def _affinity(predictor: Predictor, links: Links) -> Affinity | None:
    details = predictor.details
    if details["settings"].task != "recommendation":
        return None
    return Affinity(links, details["objective"]["directed"], details["shape"].learned_rows > 0)


def ends_for_scores(predictor: Predictor, links: Links, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes as sources and as targets, whose products rank the links."""
    rows, affinity = predictor.outputs(links, nodes), _affinity(predictor, links)
    if affinity is None:
        return ends_of(rows, predictor.details["objective"]["directed"])
    return affinity.ends(rows, nodes)


def as_shown(predictor: Predictor, products: Tensor) -> Tensor:
    """In float32, all the likeliest links would tie at 1."""
    return products.double().sigmoid() if predictor.details["settings"].task == "link" else products


def _by_id(predictor: Predictor, embeds: bool) -> Iterator[tuple[Columns, Tensor]]:
    """Graphs are numbered from 0. With two kinds of node, an id alone may name two."""
    store, links = predictor.store, all_links(predictor)
    graphs, kinds = store._arrays.get("graph_ptr"), store._manifest.get("kinds")
    wanted = range(store.num_nodes if graphs is None else len(graphs) - 1)
    labelled = predictor.details["objective"].get("labelled_kind")
    if kinds is not None and labelled is not None and not embeds:
        wanted = (wanted[: kinds["sources"]], wanted[kinds["sources"] :])[labelled]
    affinity = _affinity(predictor, links)
    for nodes, rows in predictor.in_parts(links, wanted, embeds):
        numbers = nodes.numpy()
        columns: Columns = {"id": store.ids.take(numbers) if graphs is None else numbers}
        if kinds is not None:
            columns["kind"] = pa.array(kinds["names"]).take(1 * (numbers >= kinds["sources"]))
        if affinity is not None:
            columns["bias"], rows = affinity.biases[nodes].numpy(), affinity.embeddings(rows, nodes)
        yield columns, rows


def embeddings(predictor: Predictor) -> Iterator[pa.Table]:
    if not predictor.details["shape"].outputs:
        predictor.notes.append("these have seen the held-out edges too; to test, use --pairs")
    for columns, rows in _by_id(predictor, embeds=True):
        yield pa.table(columns | {f"e{i}": each for i, each in enumerate(rows.numpy().T)})


def of_labels(predictor: Predictor) -> Iterator[pa.Table]:
    objective = predictor.details["objective"]
    for columns, rows in _by_id(predictor, embeds=False):
        if "classes" not in objective:
            values = rows[:, 0].double() * objective["deviation"] + objective["mean"]
            yield pa.table(columns | {"prediction": values.float().numpy()})
            continue
        classes = objective["classes"]
        # Nodes are ranked by the chance of one class in two, so the surest must not tie at 1.
        chances = (rows.double() if len(classes) == 2 else rows).softmax(1).numpy()
        guesses = pa.array(classes).take(chances.argmax(1))
        columns |= {"prediction": guesses, "probability": chances.max(1)}
        if len(classes) <= _MOST_PROBABILITY_COLUMNS:
            columns |= {f"p_{name}": chances[:, i] for i, name in enumerate(classes)}
        yield pa.table(columns)


def _count_among(pairs: Tensor, links: Tensor, either_way: bool) -> int:
    is_link = are_among(pairs, links)
    return int((is_link | are_among(pairs.flip(1), links) if either_way else is_link).sum())


def _links_unaware_of(predictor: Predictor, pairs: Tensor) -> Links:
    """A message along a link would give its score away. So would one from after its time."""
    settings = predictor.details["settings"]
    split = LinkSplit(predictor.store, settings.seed, settings.joins_reverses)
    is_withheld = split.among(pairs)
    # On another graph, it is unknown which links the model has learned.
    if not changes_since(predictor.details, predictor.store):
        learned = split.pairs[is_withheld & (split.parts == TRAIN)]
        if count := _count_among(pairs, learned, either_way=not split.is_directed):
            predictor.notes.append(f"{count:,} of the pairs were trained on, so they test nothing")
        is_withheld &= split.parts != TRAIN
    if is_withheld.any():
        count = _count_among(pairs, split.pairs[is_withheld], either_way=True)
        note = f"{count:,} of the pairs are held-out edges, and no message passes along them"
        if split.times is not None:
            is_withheld = split.times >= split.times[is_withheld].min()
            note += ", nor along any edge from their time on"
        predictor.notes.append(note)
    return split.messages(~is_withheld)


def of_pairs(predictor: Predictor, pairs: Tensor) -> Iterator[pa.Table]:
    """`pairs` has a row for each."""
    ids, (nodes, places) = predictor.store.ids, pairs.unique(return_inverse=True)
    vectors = ends_for_scores(predictor, _links_unaware_of(predictor, pairs), nodes)
    for part in row_ranges(len(pairs), 3):
        scores = as_shown(predictor, sddmm(places[part].T.contiguous(), *vectors))
        sources, targets = (ids.take(ends) for ends in pairs[part].T.contiguous().numpy())
        yield pa.table({"source": sources, "target": targets, "score": scores.numpy()})
