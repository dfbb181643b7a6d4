"""Frameworks that stand between a model and its loss reach stock's parameters."""

import contextlib
import copy
import os
from datetime import timedelta

import pytest
import torch
from deferral import always_deferring
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch_geometric import nn
from trimming import sparse_graph

import edgewise as ew
from edgewise.fusion.deferred.tensor import is_deferred


class Model(torch.nn.Module):
    """`idle` gets no edges, and so gradients of zero, which DDP still waits for."""

    def __init__(self, has_unused=False):
        super().__init__()
        self.first, self.norm = nn.GCNConv(8, 8), nn.BatchNorm(8)
        self.second, self.idle = nn.GATConv(8, 4), nn.SAGEConv(8, 4)
        self.unused = torch.nn.Linear(1, 1) if has_unused else None
        self.double()

    def forward(self, x, edges, count=None):
        x = self.norm(self.first(x, edges)).relu()
        out = self.second(x, edges) + self.idle(x, edges[:, :0])
        return out if count is None else out[:count]


def share_of_second(model):
    return next(each.computed for each in ew.report(model).layers if each.name == "second")


def _trained_in_parallel(graphs, selects_within, accumulates, options):
    torch.manual_seed(0)
    model = Model(has_unused=bool(options.keys() & {"find_unused_parameters", "static_graph"}))
    parallel = DistributedDataParallel(model, **options)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
    for step, (x, edges) in enumerate(graphs):
        waits = accumulates and step % 2 == 1
        with parallel.no_sync() if waits else contextlib.nullcontext():
            out = parallel(x, edges, 6) if selects_within else parallel(x, edges)[:6]
            out.sin().mean().backward()
        if not waits:
            optimizer.step()
            optimizer.zero_grad()
    return model


def _check_training(rank):
    torch.manual_seed(rank)
    graphs = [sparse_graph() for _ in range(5)]
    for option in (None, "gradient_as_bucket_view", "find_unused_parameters", "static_graph"):
        for selects_within, accumulates in ((False, False), (False, True), (True, False)):
            case = selects_within, accumulates, {option: True} if option else {}
            expected = _trained_in_parallel(graphs, *case)
            with always_deferring():
                model = _trained_in_parallel(graphs, *case)
            torch.testing.assert_close(model.state_dict(), expected.state_dict())
            # To find them, DDP walks the graph of all that the model returns.
            reads_all = option == "find_unused_parameters" and not selects_within
            assert reads_all or share_of_second(model) < 0.3, (case, ew.report(model))


def _gathered(out):
    parts = [torch.empty(out.shape, dtype=out.dtype) for _ in range(2)]
    distributed.all_gather(parts, out)
    return parts


def _gathered_objects(out):
    parts = [None, None]
    distributed.all_gather_object(parts, {"out": out})
    return parts


def _passed_on(out):
    (distributed.recv if distributed.get_rank() else distributed.send)(
        out, 1 - distributed.get_rank()
    )


def _check_collectives(rank):
    torch.manual_seed(rank)
    conv, graph = nn.GCNConv(8, 4).double().requires_grad_(False), sparse_graph()
    collectives = (
        distributed.all_reduce,
        lambda out: distributed.broadcast(out, 0),
        lambda out: distributed.all_reduce(out, async_op=True).wait(),
        _gathered,
        _gathered_objects,
        _passed_on,
    )
    for collective in collectives:
        for part in (lambda out: out, lambda out: out[:6]):
            expected = conv(*graph)
            returned = collective(part(expected))
            with always_deferring():
                out = conv(*graph)
                assert is_deferred(out)
                torch.testing.assert_close((collective(part(out)), out), (returned, expected))


def _worker(rank, store):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{store}", timedelta(seconds=60), world_size=2, rank=rank
    )
    _check_training(rank)
    _check_collectives(rank)
    distributed.barrier()
    distributed.destroy_process_group()


@pytest.mark.lengthy
def test_two_processes(tmp_path):
    torch.multiprocessing.start_processes(_worker, (tmp_path / "store",), 2, start_method="fork")


@pytest.mark.lengthy
@pytest.mark.filterwarnings("ignore")
def test_lightning(tmp_path):
    lightning = pytest.importorskip("pytorch_lightning")

    class Task(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model, self.seen = model, []

        def training_step(self, batch, _):
            out = self.model(*batch)[:6]
            self.log("first", out[0, 0], batch_size=6, on_epoch=True)
            return {"loss": out.sin().mean(), "out": out}

        def validation_step(self, batch, _):
            self.seen.append(self.model(*batch)[:6])

        def predict_step(self, batch, _):
            return self.model(*batch)[:6]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def outcome(model):
        off = ("logger", "enable_progress_bar", "enable_model_summary")
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=2,
            accumulate_grad_batches=2,
            gradient_clip_val=0.5,
            default_root_dir=tmp_path,
            **dict.fromkeys(off, False),
        )
        task, loader = Task(model), torch.utils.data.DataLoader(graphs, batch_size=None)
        trainer.fit(task, loader, loader)
        return (
            model.state_dict(),
            task.seen,
            trainer.callback_metrics,
            trainer.predict(task, loader),
        )

    graphs, model = [sparse_graph() for _ in range(4)], Model()
    expected = outcome(copy.deepcopy(model))
    with always_deferring():
        torch.testing.assert_close(outcome(model), expected)
    assert share_of_second(model) < 0.1
