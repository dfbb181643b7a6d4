"""The objective of each task."""

from edgewise.errors import UsageError
from edgewise.store.store import Store
from edgewise.train.objectives.base import Objective
from edgewise.train.objectives.labels import Classification, Regression
from edgewise.train.objectives.links import LinkPrediction
from edgewise.train.objectives.recommending import Recommendation
from edgewise.train.settings import Wishes


def default_task(store: Store) -> str:
    if store.classes or store._has_labels():
        return "classification" if store.classes else "regression"
    return "recommendation" if "kinds" in store._manifest else "link"


def objective_for(store: Store, wishes: Wishes) -> Objective:
    task = wishes["task"]
    if task == "recommendation":
        return Recommendation(store, wishes)
    if "k" in wishes:
        raise UsageError(f"--k is for --task recommendation, not {task}")
    if task == "link":
        return LinkPrediction(store, wishes["seed"], wishes.get("joins_reverses", True))
    if wishes.get("model") == "lightgcn":
        raise UsageError(f"--model lightgcn is for --task recommendation or link, not {task}")
    return (Classification if task == "classification" else Regression)(store, wishes["seed"])
