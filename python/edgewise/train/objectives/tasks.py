"""The objective of each task."""

from edgewise.store.store import Store
from edgewise.train.objectives.base import Objective
from edgewise.train.objectives.labels import Classification, Regression
from edgewise.train.objectives.links import LinkPrediction
from edgewise.train.settings import Wishes

_OBJECTIVES = {"classification": Classification, "regression": Regression, "link": LinkPrediction}


def default_task(store: Store) -> str:
    return "classification" if store.classes else "regression" if store._has_labels() else "link"


def objective_for(store: Store, wishes: Wishes) -> Objective:
    return _OBJECTIVES[wishes["task"]](store, wishes["seed"])
