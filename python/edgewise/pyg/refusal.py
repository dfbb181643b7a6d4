"""How a rule declines a call."""


class Unfused(Exception):
    """Leaves a call to PyG, to serve or to refuse in its own words. Raise it before any effect."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise Unfused(reason)
