"""A trained model on a store, which must suit it."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from edgewise.dispatch.devices import Hardware
from edgewise.distributed.features import Features
from edgewise.distributed.placement import Placement
from edgewise.errors import CommandError
from edgewise.ingest.features.recoding import Recoding
from edgewise.ingest.tables.chunks import simplified
from edgewise.store.rows import Rows
from edgewise.store.store import Store
from edgewise.train.checkpoint import Checkpoint, as_tensors
from edgewise.train.costs import Sizes
from edgewise.train.details import Details
from edgewise.train.identity import changes_since, listing
from edgewise.train.inference import Inference
from edgewise.train.inputs import Standardiser
from edgewise.train.links import Links
from edgewise.train.network import Network
from edgewise.train.planning import NODES_PER_BATCH
from edgewise.train.settings import Settings
from edgewise.train.views.base import Site
from edgewise.train.views.choosing import views_for


def refuse_replaced_store(run: Path, details: Details, store: Store) -> None:
    if changes := changes_since(details, store):
        raise CommandError(
            f"{store.path} is no longer the graph that {run} was trained on: it has other "
            f"{listing(changes)}; pass it as --store to predict on it all the same"
        )


def _refuse_swapped_kinds(details: Details, store: Store) -> None:
    """Each kind would be taken for the other, with its features and its embeddings."""
    before = list(map(simplified, details["kinds"] or ()))
    names = [name for name, _ in store.kinds or ()]
    if list(map(simplified, names)) == before[::-1] != before:
        raise CommandError(
            f"{store.path} has its two kinds the other way round than the model was trained on; "
            f"import it with --source {names[1]} --target {names[0]}"
        )


def _refuse_unsuitable(details: Details, store: Store) -> None:
    shape, changes = details["shape"], changes_since(details, store)
    lacks = "lightgcn cannot know new ones" if shape.features else "no features to know them by"
    unknown = f"other nodes, and {lacks}"
    has_columns = store._features() is not None or "encoding" in store._manifest
    is_directed = store._manifest["directed"]
    # Version 1 knew the direction of links only.
    is_turned = details["objective"].get("directed", is_directed) != is_directed
    for differs, what in [
        (shape.features and not has_columns, "no features"),
        (("weights" in store._arrays) != shape.is_weighted, "another choice of --weight"),
        ("direction" in changes or is_turned, "another choice of --directed"),
        ("layout" in changes, "another choice of --bipartite, of --time, or of one graph or many"),
        (shape.learned_rows and "nodes" in changes, unknown),
    ]:
        if differs:
            raise CommandError(f"{store.path} has {what}, unlike what the model was trained on")


class Predictor:
    """It uses the best epoch. `cached` is the share of the features to keep on the device."""

    def __init__(
        self, saved: Checkpoint, placement: Placement, hardware: Hardware, cached: float
    ) -> None:
        self.details, self.store = details, store = saved.details, placement.store
        _refuse_swapped_kinds(details, store)
        _refuse_unsuitable(details, store)
        self._placement, self._hardware, self._cached = placement, hardware, cached
        self._model = model = Network(details["shape"])
        model.load_state_dict(as_tensors(saved.best))
        statistics = model.statistics.clone() if model.shape.is_standardised else None
        model.eval().to(hardware.device)
        self.notes: list[str] = []
        self._site = Site(
            placement,
            hardware,
            model.shape.model,
            model.shape.layers,
            Features(placement) if model.shape.features and store._features() is not None else None,
            Standardiser(statistics, hardware.device),
            details["settings"].weight_unit,
        )
        if model.shape.features:
            self._recode(statistics)

    def _recode(self, statistics: Tensor | None) -> None:
        names, stored = self.details["features"] or (), self._site.features
        numbers = None if statistics is None else statistics.numpy()
        recoding = Recoding(self.store, names, self.details["encoding"], numbers)

        def features(nodes: Tensor) -> Rows:
            return recoding(stored(nodes) if stored else None, nodes)

        if recoding.is_needed:
            self._site = self._site._replace(features=features, is_recoded=True)
        self.notes = recoding.notes

    def _settings(self) -> Settings:
        """The run took the whole graph at once, perhaps, but this one may be too large for that."""
        settings, store = self.details["settings"], self.store
        sizes = Sizes.of(store, settings.hidden, settings.layers)
        fits = self._placement.owners is None and sizes.fit(self._hardware.device, False)
        if fits or settings.inference_fanout or "graph_ptr" in store._arrays:
            return settings._replace(fanout=settings.inference_fanout)
        fanout = (-1,) * settings.layers
        return settings._replace(batch_size=NODES_PER_BATCH, fanout=fanout, inference_fanout=fanout)

    def _inference(self, links: Links) -> Inference:
        settings, nodes = self._settings(), torch.arange(links.num_nodes)
        views = views_for(self._site, links, settings, self._cached, nodes)
        return Inference(self._placement, views.inference, links, settings)

    def outputs(self, links: Links, nodes: Tensor) -> Tensor:
        return self._inference(links)(self._model, nodes)

    def in_parts(self, links: Links, nodes: range, embeds: bool) -> Iterator[tuple[Tensor, Tensor]]:
        model = self._model.embed if embeds else self._model
        width = max(self._model.shape.hidden, self._model.shape.outputs)
        return self._inference(links).in_parts(model, nodes, width)
