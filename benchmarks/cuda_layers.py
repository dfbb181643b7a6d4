"""The step `layers` of a GPU run: training steps, and each layer forward and backward."""

import sys
from functools import partial

from cuda_duel import Duel
from cuda_record import Record
from cuda_report import LAYER_GRAPHS, TRAINED, USES
from suites import LAYERS

WIDTH = 64


def cases_of(duel):
    def case(name, graph, use):
        if duel.is_rehearsal:
            return partial(duel.measure, name, "small@0.0001", 8, USES[use])
        return partial(duel.measure, name, graph, WIDTH, USES[use])

    # The tests' device has no GRU cell.
    layers = [name for name in LAYERS if not (duel.is_rehearsal and name == "GatedGraphConv")]
    listed = [(model, "small", "repeated") for model in TRAINED]
    listed += [(name, graph, use) for name in layers for graph in LAYER_GRAPHS for use in USES]
    return {", ".join(each): case(*each) for each in listed}


def main():
    record = Record(sys.argv[1], "layers")
    with Duel(record.is_rehearsal) as duel:
        record.run(cases_of(duel))


if __name__ == "__main__":
    main()
