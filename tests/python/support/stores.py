"""Small stores, imported as a user would."""

import numpy as np

from edgewise.cli.main import main

COMMUNITIES = 8


def import_communities(folder, nodes, *flags):
    """One edge in twenty is drawn at large. Three communities hold most of the training nodes."""
    random = np.random.default_rng(0)
    members = random.permutation(nodes).reshape(COMMUNITIES, -1)
    community = np.argsort(members.ravel()) // members.shape[1]
    sources = random.integers(nodes, size=8 * nodes)
    targets = members[community[sources], random.integers(members.shape[1], size=len(sources))]
    targets[::20] = random.integers(nodes, size=len(targets[::20]))
    is_training = random.random(nodes) < np.where(community < 3, 0.12, 0.08)
    split = np.where(is_training, "train", random.choice(["validation", "test"], nodes))
    edges = zip(sources, targets, random.random(len(sources)) + 0.5, strict=True)
    rows = zip(range(nodes), community, split, *random.random((3, nodes)), strict=True)
    for name, header, lines in [
        ("edges.csv", "source,target,weight", edges),
        ("nodes.csv", "id,label,split,a,b,c", rows),
    ]:
        (folder / name).write_text("\n".join([header, *(",".join(map(str, r)) for r in lines)]))
    files = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"
    columns = "--label", "label", "--split", "split", "--weight", "weight"
    assert main(["import", *map(str, [*files, *columns, *flags, folder / "store"])]) == 0
    return folder / "store"
