"""`make demo`: one model, trained with Edgewise and then on stock PyG."""

from edgewise.cli.memory import keep_freed_memory


def main(nodes: int = 50_000, epochs: int = 40) -> None:
    keep_freed_memory()
    from edgewise.cli.process import describe_kernels
    from edgewise.train.datasets import generate
    from edgewise.train.fit import Settings, fit

    edges, classes = 24 * nodes, 16
    print(
        f"A generated graph: {nodes:,} nodes, {edges:,} edges, {classes} communities.\n"
        f"Training the same 2-layer GCN twice, for {epochs} epochs each.",
        flush=True,
    )
    task = generate(nodes, edges, features=64, classes=classes, seed=0)
    settings = Settings(
        "gcn", epochs, layers=2, hidden=64, dropout=0, lr=0.02, weight_decay=0, batch_size=1, seed=0
    )
    fused = fit(task, settings, label="Edgewise ")
    stock = fit(task, settings, fused=False, label="stock PyG")
    print(f"\n{'':12}{'test accuracy':>14}{'time per epoch':>17}")
    for name, outcome in [("Edgewise", fused), ("stock PyG", stock)]:
        print(f"{name:12}{outcome.test_accuracy:14.1%}{outcome.epoch_seconds * 1e3:14.1f} ms")
    speedup = stock.epoch_seconds / fused.epoch_seconds
    print(f"\nEdgewise ran at {speedup:.1f} times PyG's speed ({describe_kernels()}).")


if __name__ == "__main__":
    main()
