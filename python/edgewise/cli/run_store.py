"""The store that a run trains on: the user's, or one imported into its folder."""

from pathlib import Path
from shutil import rmtree

from edgewise.cli.importing import import_into
from edgewise.distributed.ranks import Ranks
from edgewise.errors import CommandError
from edgewise.ingest.importer import import_graph
from edgewise.ingest.options import Options
from edgewise.store.store import Store
from edgewise.train.details import Details
from edgewise.train.identity import changes_between, listing
from edgewise.train.resuming import refuse_other_import

OWN_STORE = "store"
_READ_AGAIN = ".store-read-again"


def _refuse_other_files(run: Path, options: Options) -> None:
    """What counts is what they give, so a file that was moved or saved again is no change."""
    try:
        import_graph(options, run / _READ_AGAIN)
        changes = changes_between(Store(run / OWN_STORE), Store(run / _READ_AGAIN, verify=False))
    finally:
        rmtree(run / _READ_AGAIN, ignore_errors=True)
    if changes:
        raise CommandError(
            f"these files give other {listing(changes)} than {run} was trained on; "
            "leave them out to resume on the run's own store"
        )


def store_for(
    run: Path, given: Path | None, options: Options, saved: Details | None, ranks: Ranks
) -> Path:
    if given is not None:
        return given
    if saved is not None and options == Options():
        return run / saved["store"]

    def prepare() -> None:
        if saved is not None and saved["imported"] is not None:
            refuse_other_import(run, saved["imported"], options)
        if saved is not None and saved["store"] == OWN_STORE and (run / OWN_STORE).exists():
            _refuse_other_files(run, options)
        else:
            import_into(run / OWN_STORE, options)

    ranks.together(prepare, ranks.local_rank == 0)
    return run / OWN_STORE
