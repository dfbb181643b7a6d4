"""Off the CPU, large inputs go a chunk at a time, so that no message is held for every edge."""

from edgewise.dispatch.checking import trial

_CHUNK_ELEMENTS = 1 << 22
_TRIAL_CHUNK = 3


def slices(count: int, elements_each: int) -> list[slice]:
    size = _TRIAL_CHUNK if trial.is_chunked else 1 + _CHUNK_ELEMENTS // max(elements_each, 1)
    return [slice(begin, begin + size) for begin in range(0, count, size)]
