"""A trained model's predictions and embeddings, as tables by the user's ids."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.dispatch.devices import set_up
from edgewise.distributed.placement import Placement, fingerprint
from edgewise.errors import CommandError
from edgewise.ingest import edges
from edgewise.ingest.files import Scratch, row_ranges
from edgewise.ingest.names import Names
from edgewise.ingest.options import Options
from edgewise.ingest.structure import Lookup, encode_ends
from edgewise.pyg import accelerate
from edgewise.train.batches import Batches, Links
from edgewise.train.checkpoint import Checkpoint, as_tensors
from edgewise.train.inference import Inference
from edgewise.train.network import Network, Shape
from edgewise.train.objectives import link_scores

_MOST_PROBABILITY_COLUMNS = 200


class Predictor:
    """It uses the best epoch. Messages pass along every edge of the store."""

    def __init__(self, saved: Checkpoint, placement: Placement, device: str, cache: float) -> None:
        self._details, self._store = saved.details, placement.store
        shape, settings = saved.details["shape"], saved.details["settings"]
        self._check_store(shape)
        hardware = set_up(placement.ranks.own_device(device))
        self._model = Network(shape)
        self._model.load_state_dict(as_tensors(saved.best))
        accelerate(self._model.eval().to(hardware.device))
        batches = Batches(placement, Links.of(self._store), hardware, shape.model)
        fanout, size = tuple(settings["inference_fanout"]), settings["batch_size"]
        batches.keep_on_device(cache, torch.arange(self._store.num_nodes), size, fanout)
        self._inference = Inference(placement, batches, fanout, size, settings["seed"])

    def _check_store(self, shape: Shape) -> None:
        store, details = self._store, self._details
        other_ids = (
            shape.learned_rows and fingerprint(store, "id_ends", "id_text") != details["ids"]
        )
        for differs, what in [
            (store._manifest.get("features") != details["features"], "other features"),
            (("weights" in store._arrays) != shape.is_weighted, "another choice of --weight"),
            (other_ids, "other nodes, and no features to know them by,"),
        ]:
            if differs:
                raise CommandError(f"{store.path} has {what} than the model was trained with")

    def _by_node(
        self, model: Callable[[Data], Tensor], width: int
    ) -> Iterator[tuple[pa.LargeStringArray, Tensor]]:
        for part in row_ranges(self._store.num_nodes, width):
            yield self._store.ids[part], self._inference(model, torch.arange(part.start, part.stop))

    def embeddings(self) -> Iterator[pa.Table]:
        for ids, rows in self._by_node(self._model.embed, self._model.shape.hidden):
            yield pa.table({"id": ids} | {f"e{i}": each for i, each in enumerate(rows.numpy().T)})

    def of_nodes(self) -> Iterator[pa.Table]:
        objective = self._details["objective"]
        for ids, rows in self._by_node(self._model, self._model.shape.outputs):
            if self._details["task"] == "regression":
                values = rows[:, 0].double() * objective["deviation"] + objective["mean"]
                yield pa.table({"id": ids, "prediction": values.float().numpy()})
                continue
            classes, chances = objective["classes"], rows.softmax(1).numpy()
            guesses = pa.array(classes).take(chances.argmax(1))
            columns = {"id": ids, "prediction": guesses, "probability": chances.max(1)}
            if len(classes) <= _MOST_PROBABILITY_COLUMNS:
                columns |= {f"p_{name}": chances[:, i] for i, name in enumerate(classes)}
            yield pa.table(columns)

    def of_pairs(self, path: Path, options: Options, scratch: Scratch) -> Iterator[pa.Table]:
        ids, names = self._store.ids, Names()
        for part in row_ranges(len(ids), 1):
            names.encode(pa.array(ids[part].to_pylist(), pa.string()), True)
        for batch in edges.read_edges([path], options, scratch).batches:
            ends = np.stack(encode_ends(batch, [Lookup(names, str(self._store.path))] * 2))
            nodes, places = torch.from_numpy(ends).long().unique(return_inverse=True)
            rows, is_directed = (
                self._inference(self._model, nodes),
                self._details["objective"]["directed"],
            )
            for part in row_ranges(ends.shape[1], self._model.shape.hidden):
                sources, targets = rows[places[:, part]]
                score = link_scores(sources, targets, is_directed).sigmoid().numpy()
                named = {"source": ids.take(ends[0, part]), "target": ids.take(ends[1, part])}
                yield pa.table(named | {"score": score})
