"""Which relation holds the reverses of another's edges, by PyG's conventions."""

from edgewise.loader.pyg_types import EdgeType

NO_MIRROR = -1


def mirrors_of(edge_types: list[EdgeType]) -> list[int]:
    places = {key: place for place, key in enumerate(edge_types) if key is not None}

    def mirror(source: str, name: str, target: str) -> int:
        if name.startswith("rev_"):
            return places.get((target, name.removeprefix("rev_"), source), NO_MIRROR)
        named = places.get((target, f"rev_{name}", source))
        if named is not None or source == target:
            return places[source, name, target] if named is None else named
        back = [
            place for (start, _, end), place in places.items() if (start, end) == (target, source)
        ]
        return back[0] if len(back) == 1 else NO_MIRROR

    # The one relation of a Data is its own mirror.
    return [place if key is None else mirror(*key) for place, key in enumerate(edge_types)]
