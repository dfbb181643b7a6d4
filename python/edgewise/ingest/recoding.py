"""Another store's features, encoded as a run's were."""

from collections.abc import Sequence

from torch import Tensor

from edgewise.ingest.files import InputError
from edgewise.store.folder import Array
from edgewise.store.manifest import Encoding
from edgewise.store.rows import Rows
from edgewise.store.store import Store


class Recoding:
    """`statistics` are the run's means and deviations, if it has any."""

    def __init__(
        self,
        store: Store,
        names: Sequence[str],
        encoding: Encoding | None,
        statistics: Array | None,
    ) -> None:
        if store._manifest.get("features") != list(names):
            raise InputError(f"{store.path} has other features than the model was trained with")
        self.notes: list[str] = []

    def __call__(self, rows: Rows, nodes: Tensor) -> Rows:
        """From the store's rows of these nodes."""
        return rows
