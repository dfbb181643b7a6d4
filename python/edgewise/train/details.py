"""What a checkpoint says about its run, beside the arrays. Users have these keys on disk."""

from typing import TypedDict

from edgewise.train.network import Shape

Metrics = dict[str, float]  # The first chooses the best epoch.


class Evaluation(TypedDict, total=False):
    """A part of the split that is empty has no metrics."""

    validation: Metrics
    test: Metrics


class Epoch(Evaluation):
    epoch: int
    loss: float
    seconds: float
    remote_bytes: int


class FixedSettings(TypedDict):
    """The `Settings` that a resumed run, and every rank, must share, as JSON holds them."""

    model: str
    layers: int
    hidden: int
    dropout: float
    lr: float
    weight_decay: float
    batch_size: int
    seed: int
    fanout: list[int]
    inference_fanout: list[int]


class ObjectiveDetails(TypedDict, total=False):
    classes: list[str]  # for classification
    mean: float  # for regression
    deviation: float
    directed: bool  # for links


class Details(TypedDict):
    task: str
    settings: FixedSettings
    shape: Shape
    objective: ObjectiveDetails
    features: list[str] | None
    graph: int  # a fingerprint of the whole store
    ids: int  # and one of its ids alone
    best_epoch: int
    history: list[Epoch]
    store: str  # absolute, or within the run's folder


def best_epoch(details: Details) -> Epoch:
    return details["history"][details["best_epoch"] - 1]


def chief_metric(metrics: Metrics) -> str:
    return next(iter(metrics))
