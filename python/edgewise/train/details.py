"""What a checkpoint says about its run, beside the arrays. Users have these keys on disk."""

from typing import TypedDict

from edgewise.store.manifest import Encoding
from edgewise.train.metrics import Metrics
from edgewise.train.network import Shape
from edgewise.train.settings import Settings


class Evaluation(TypedDict, total=False):
    """A part of the split that is empty has no metrics."""

    validation: Metrics
    test: Metrics


class Epoch(Evaluation):
    epoch: int
    loss: float
    seconds: float  # without evaluation
    remote_bytes: int


class ObjectiveDetails(TypedDict, total=False):
    classes: list[str]  # for classification
    positive: str  # the rarer of two classes
    labelled_kind: int  # of a bipartite graph, if only one has labels
    mean: float  # for regression
    deviation: float
    directed: bool  # for links


class Details(TypedDict):
    settings: Settings
    shape: Shape
    objective: ObjectiveDetails
    features: list[str] | None
    encoding: Encoding | None
    kinds: list[str] | None  # the names of a bipartite graph's two
    graph: int  # a fingerprint of the whole store
    aspects: dict[str, int]  # and one of each thing that it holds
    imported: dict[str, object] | None  # the options that its own store was read with
    store: str  # absolute, or within the run's folder
    epochs: int | None  # as many as were asked for
    history: list[Epoch]
    best_epoch: int
    scores: Evaluation  # of the best epoch
