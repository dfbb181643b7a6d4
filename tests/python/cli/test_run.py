"""`edgewise run`, in processes of its own."""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from runs import command

import edgewise

RUN = "-m", "edgewise", "run"

ENVIRONMENT = """
import atexit, pickle, sys
class Mine: pass
atexit.register(lambda: print(len(pickle.dumps(Mine())) > 0))
print(__name__, __file__, __package__, sys.argv, sys.path, sys.flags, sorted(globals()))
def fail(how):
    try:
        {}[how]
    except KeyError as error:
        raise {"interrupt": KeyboardInterrupt}.get(how, ValueError)("failed") from error
sys.exit(3) if sys.argv[1] == "exit" else fail(sys.argv[1])
"""

# Whether a process would get the stand-ins, asked without the cost of importing torch.
PROBE = "import importlib.util as u; print('edgewise' in u.find_spec('torch_cluster').origin)"

MODEL = """
import os, pickle
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", PYTHONPATH="elsewhere")
import joblib, torch
os.environ["EDGEWISE_ROUTE"] = "host"
from torch_geometric.nn import EdgeConv, GATConv, SAGEConv, global_mean_pool

def work():
    x, edges = torch.randn(40_000, 3, requires_grad=True), torch.tensor([[0, 1], [1, 2]])
    layers = GATConv(3, 3), SAGEConv(3, 3, aggr="softmax"), EdgeConv(torch.nn.Linear(6, 3))
    assert type(layers[0]) is GATConv and b"edgewise" not in pickle.dumps(layers)
    for layer in layers:
        x = layer(x, edges)
    return type(global_mean_pool(x, torch.arange(len(x)) % 2).grad_fn).__name__

from edgewise.dispatch.routes import route_for
print(torch.get_num_threads(), route_for("spmm", "xla"), work())
print(*joblib.Parallel(2)([joblib.delayed(work)()]))
"""

STATE = """
import random, sys, threading, warnings
import numpy, torch
if "torch_sparse" not in sys.argv:  # Stock PyG needs this much under torch 2.16.
    vars(torch.jit).setdefault("script", lambda code: code)
questions = []
torch._C._cuda_getDeviceCount = lambda: questions.append("CUDA") or 0
random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
warnings.filterwarnings("error", ".*torch.cluster")
import torch_geometric
for name in sys.argv[1:]:
    __import__(name)
print(questions, random.random(), numpy.random.rand(), torch.rand(1).item())
print(warnings.filters, threading.active_count(), torch.get_num_threads(), sys.path)
print(type(torch.__loader__), type(torch_geometric.__spec__.loader))
"""


def launch(folder, *arguments, **variables):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=180,
    )
    return result.returncode, result.stdout, result.stderr


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["app/__main__.py", "exit", "--", "--report", "-m", "-h", ""], 3),
        (["app/__main__.py", "interrupt"], -signal.SIGINT),
        (["-m", "app", "raise", "--flag"], 1),
        (["-OO", "-X", "utf8", "-mapp", "exit", "-I"], 3),
        (["app", "raise"], 1),
        (["broken.py"], 1),
        (["-c", "import sys; print(sys.argv, sys.path); 1 / 0", "-E"], 1),
    ],
)
def test_a_program_cannot_tell_it_from_python(tmp_path, arguments, status):
    write_program(tmp_path / "app" / "__main__.py", ENVIRONMENT)
    (tmp_path / "broken.py").write_text("def (")
    plain = launch(tmp_path, "-b", *arguments)
    assert plain[0] == status
    assert launch(tmp_path, "-b", *RUN, *arguments) == plain


@pytest.mark.parametrize(
    "words",
    [
        ["-c", PROBE],
        ["python", "probe.py"],
        ["--report", "python3", "-u", "-W", "ignore", "-m", "probe"],
        ["--", sys.executable, "probe.py"],
        ["tool"],
        ["bin/tool"],
        ["./job.sh"],
        ["-c", "import subprocess, sys; subprocess.run([sys.executable, 'probe.py'])"],
    ],
)
def test_each_way_to_name_a_program_switches_it_on(tmp_path, words):
    (tmp_path / "python").mkdir()
    (tmp_path / "probe.py").write_text(PROBE)
    write_program(tmp_path / "bin" / "tool", f"#!{sys.executable}\n{PROBE}")
    write_program(tmp_path / "job.sh", f"#!/bin/sh\nyes | head -0; '{sys.executable}' probe.py")
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    assert launch(tmp_path, *RUN, *words, PATH=path) == (0, "True\n", "")


def test_nothing_is_imported_before_the_program_asks(tmp_path):
    code = "import sys; print(*sys.modules)"
    plain, ours = (set(launch(tmp_path, *run, "-c", code)[1].split()) for run in ((), RUN))
    assert (
        {"sys"} <= plain <= ours <= plain | {"_edgewise_link", "_edgewise_run", "_ctypes", "atexit"}
    )


def test_another_python_and_its_sitecustomize_are_left_alone(tmp_path):
    venv.create(tmp_path / "env")
    other = str(tmp_path / "env" / "bin" / "python")
    write_program(tmp_path / "own" / "sitecustomize.py", "print('customised'); name = 'own'")
    (tmp_path / "torch_geometric.py").write_text("name = 'stock'")
    child = "import sitecustomize as a, torch_geometric as b; print(a.name, b.name)"
    parent = f"import subprocess; subprocess.run([{other!r}, '-c', {child!r}])"
    ended = launch(tmp_path, *RUN, "-c", parent, PYTHONPATH=str(tmp_path / "own"))
    assert (ended[0], ended[2]) == (0, "")
    assert ended[1].count("customised") >= 2
    assert "own stock\n" in ended[1]
    refused = launch(tmp_path, *RUN, other, "-c", "pass", PYTHONPATH="")
    assert refused == (2, "", f"edgewise run: Edgewise is not installed for {other}\n")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "give a script"),
        (["absent.py"], "absent.py does not exist"),
        (["job.sh"], "neither a Python program nor executable"),
        (["python", "-W", "error", "-uI", "job.py"], "-I would leave Edgewise off"),
    ],
)
def test_what_cannot_be_run_is_one_line(tmp_path, monkeypatch, capsys, words, text):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(os, "execv")
    Path("job.sh").write_text("#!/bin/sh")
    assert command("run", *words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["--version"], 141, ""),
        (["run", "-c", "print('held until the end')"], 0, ""),
        (["run", "-c", "while True: print('more')"], 1, ""),
        (["run", "-c", "print('lost'); 1 / 0"], 1, "ZeroDivisionError: division by zero"),
        pytest.param(
            ["import", "--edges", "edges.csv", "store"], 141, "", marks=pytest.mark.lengthy
        ),
    ],
)
def test_a_closed_pipe_ends_it_quietly(tmp_path, monkeypatch, words, status, complaint):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "edges.csv").write_text("0,1\n1,2\n")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as output:
        options = {"stdout": output, "stderr": subprocess.PIPE, "text": True, "timeout": 180}
        ended = subprocess.run([sys.executable, "-m", "edgewise", *words], cwd=tmp_path, **options)
    assert ended.stderr.strip().rpartition("\n")[2] == complaint
    assert ended.returncode == status  # A crash would be quiet too.


def test_a_pipe_of_the_programs_own_is_still_an_error(tmp_path):
    code = "import os; reader, writer = os.pipe(); os.close(reader); os.write(writer, b'.')"
    status, _, err = launch(tmp_path, *RUN, "-c", code)
    assert status == 1
    assert "BrokenPipeError" in err


@pytest.mark.lengthy
def test_a_script_sets_its_variables_and_its_joblib_workers_are_accelerated(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "elsewhere").symlink_to(Path(edgewise.__file__).parents[1])
    status, out, err = launch(tmp_path, *RUN, "--report", "model.py", OMP_NUM_THREADS="2")
    assert status == 0, err
    assert out.split() == ["1", "host", "ReduceBackward", "ReduceBackward"]
    assert err.count("GATConv       1  fused") == 1
    assert "SAGEConv      1  not fused: SoftmaxAggregation has no fused form" in err
    assert "EdgeConv      1  not fused: its messages were too few" in err


@pytest.mark.lengthy
def test_cuda_random_numbers_warnings_and_threads_are_as_under_python(tmp_path):
    plain = launch(tmp_path, "-c", STATE)
    assert plain[1].startswith("[] "), plain[2]
    assert launch(tmp_path, *RUN, "-c", STATE, *edgewise.standins.NAMES)[1] == plain[1]
