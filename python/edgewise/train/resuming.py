"""A resumed run must be the same run."""

import dataclasses
import json
from pathlib import Path

from edgewise.errors import CommandError
from edgewise.ingest.options import Options
from edgewise.train.metrics import cutoff_in
from edgewise.train.settings import Settings, Wishes

_FILES = "edges", "nodes", "features", "root"  # They may move, so their contents are compared.


def _worded(name: str, value: object) -> str:
    flag = "--" + name.replace("_", "-")
    if value is None or value is False or value in ((), []):
        return f"no {flag}"
    text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else value
    return flag if value is True else f"{flag} {text}"


def _refuse(run: Path, verb: str, changes: dict[str, tuple[object, object]]) -> None:
    if changes:
        before, now = (
            " and ".join(_worded(name, pair[side]) for name, pair in changes.items())
            for side in (0, 1)
        )
        raise CommandError(f"{run} was {verb} with {before}, so it cannot go on with {now}")


def recorded(options: Options) -> dict[str, object]:
    """Those that were given, as JSON holds them."""
    defaults = dataclasses.asdict(Options())
    given = {
        name: value
        for name, value in dataclasses.asdict(options).items()
        if value != defaults[name] and name not in _FILES
    }
    return json.loads(json.dumps(given, default=str))


def refuse_other_import(run: Path, before: dict[str, object], options: Options) -> None:
    now = recorded(options)
    names = [name for name in before | now if before.get(name) != now.get(name)]
    _refuse(run, "imported", {name: (before.get(name), now.get(name)) for name in names})


def refuse_other_settings(run: Path, settings: Settings, wishes: Wishes) -> None:
    """An option that is not given is the run's."""
    asked: dict[str, object] = dict(wishes)
    before = settings._asdict() | {"whole_graph": settings.fanout is None}
    before["k"] = cutoff_in(settings.metric)
    before["inference_fanout"] = inferred = settings.inference_fanout or (-1,) * settings.layers
    if len(counts := wishes.get("inference_fanout", ())) == 1:
        asked["inference_fanout"] = counts * settings.layers
    if wishes.get("samples_inference") and set(inferred) == {-1}:
        before["inference"], asked["inference"] = "exact", "sampled"
    names = [name for name in before if name in asked and asked[name] != before[name]]
    _refuse(run, "trained", {name: (before[name], asked[name]) for name in names})


def wishes_of(settings: Settings, given: Wishes) -> Wishes:
    """All that an objective depends on."""
    return given | Wishes(
        task=settings.task,
        model=settings.model,
        seed=settings.seed,
        metric=settings.metric,
        joins_reverses=settings.joins_reverses,
    )
