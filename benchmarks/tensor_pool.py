"""Page faults, CPU time and peak memory of whole loops, on malloc and under `edgewise run`."""

import argparse
import ctypes
import resource
import subprocess
import sys

import torch
from formats import markdown_table

import edgewise as ew

PR_SET_THP_DISABLE = 41


def train(model, batches):
    optimizer = torch.optim.Adam(model.parameters())
    for x, edge_index, seeds in batches:
        optimizer.zero_grad()
        model(x, edge_index)[:seeds].square().mean().backward()
        optimizer.step()


def full_graph(pyg, nodes=170_000):
    batch = torch.ones(nodes, 64), torch.randint(nodes, (2, 8 * nodes)), nodes
    train(pyg.nn.GCN(64, 64, 3, 40), [batch] * 8)


def sampled(pyg, nodes=300_000):
    data = pyg.data.Data(torch.ones(nodes, 100), torch.randint(nodes, (2, 10 * nodes)))
    loaders = (
        ew.NeighborLoader(data, [10, 8], batch_size=size, input_nodes=torch.arange(6 * size))
        for size in (1024, 300, 700, 150)
    )
    batches = ((each.x, each.edge_index, each.batch_size) for loader in loaders for each in loader)
    train(pyg.nn.GraphSAGE(100, 64, 2, 40), batches)


def keeping_4_kb(rows, steps):
    return [torch.ones(rows, 256)[:1024].sum(1) for _ in range(steps)]


LOOPS = {
    "GCN, 170,000 nodes": full_graph,
    "sampled GraphSAGE": sampled,
    "keeping 4 KB of 8 MB": lambda _: keeping_4_kb(8_000, 200),
    "keeping 4 KB of 40 MB": lambda _: keeping_4_kb(40_000, 60),
    "keeping 4 KB of 300 MB": lambda _: keeping_4_kb(300_000, 6),
}


def measure(loop, pages):
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, pages == "small", 0, 0, 0)
    ew.install()
    import torch_geometric

    torch.set_num_threads(1)
    torch.manual_seed(0)
    before = resource.getrusage(resource.RUSAGE_SELF)
    LOOPS[loop](torch_geometric)
    after = resource.getrusage(resource.RUSAGE_SELF)
    faults = (after.ru_minflt - before.ru_minflt) / 1000
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{faults:,.0f}k, {seconds:.1f} s, {after.ru_maxrss // 1024:,} MiB", end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="three loops, with huge pages")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    launchers = {"malloc": [], "Pool": ["-m", "edgewise", "run"]}
    notes = {"huge": ""} | ({} if options.short else {"small": ", no huge pages"})
    header = [name + note for note in notes.values() for name in launchers]
    print(markdown_table(["Loop", *header], []), end="")
    for loop in list(LOOPS)[: 3 if options.short else None]:
        commands = (
            [sys.executable, *launcher, __file__, "--measure", loop, pages]
            for pages in notes
            for launcher in launchers.values()
        )
        cells = (subprocess.check_output(command, text=True) for command in commands)
        print("|", " | ".join([loop, *cells]), "|", flush=True)
    return None


if __name__ == "__main__":
    main()
