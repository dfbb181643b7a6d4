import pytest
from runs import command, files, write_files

from edgewise.train import history


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch, request):
    if "curves" not in request.node.name:
        monkeypatch.setattr(history, "draw_curves", lambda *_: None)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    assert command("import", *files(folder), folder / "store") == 0
    assert command("import", *files(folder), "--weight", "w", folder / "weighted") == 0
    return folder
