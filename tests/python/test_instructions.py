"""The name of what a frame is running, read from its bytecode."""

import sys

import pytest

from edgewise.instructions import operation_at


class Witness:
    """Whatever is done to it, it notes what its caller's instruction is taken for."""

    def __getattr__(self, name):
        return self

    def note(self, *args, **kwargs):
        frame = sys._getframe(1)
        seen.append(operation_at(frame.f_code, frame.f_lasti))
        return self

    __call__ = __matmul__ = __getitem__ = __setitem__ = __iadd__ = __neg__ = __lt__ = note


seen = []


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("torch.sparse.mm(x, x)", ["torch.sparse.mm"]),
        ("x.relu().sum(dim=x.a if x.b else 1)", ["x.relu", ".sum"]),
        ("torch.cat([x, x.t()], dim=1)", ["x.t", "torch.cat"]),
        ("x.view(*[1], **{'a': 1})", ["x.view"]),
        ("y = x; z = y; z(y)", ["z"]),
        ("x[0](x)", ["torch.index", ""]),
        ("x @ x; x[1:2]; x[0] = 1", ["torch.matmul", "torch.index", "torch.index_put"]),
        ("y = x; y += x; -x; x < x", ["torch.add", "torch.neg", "torch.compare"]),
        ("\n try: 1 / 0\n except Exception: x.abs(x.a or x.b)", ["x.abs"]),
        ("; ".join(f"x.a{i}" for i in range(300)) + "; x.b.mm(x)", ["x.b.mm"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_calls_and_operators_are_named(statement, expected):
    seen.clear()
    exec(f"def run(): {statement}\nrun()", dict.fromkeys(["x", "torch"], Witness()))
    assert seen == expected
