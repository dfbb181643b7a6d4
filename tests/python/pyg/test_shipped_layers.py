"""Every layer that PyG ships, on the general path. `drawn/messages.py` compares one call."""

import pytest
from drawn.messages import compared
from shipped_layers import CASES, NEEDS_A_GPU, WITH_STAND_INS, shipped
from torch_geometric.nn.conv import spline_conv

# Their nodes lie along another dimension, or an unknown op comes just before the aggregation.
NEVER_AGGREGATED = {"ARMAConv", "DNAConv", "MeshCNNConv", "PANConv", "SplineConv"}


def assert_agrees(name, case, least_draws=1):
    """It goes on until PyG has run a draw, and a deferred message has been aggregated."""
    accounts = []
    for seed in range(20):
        account = compared(case, 1000 * seed + sum(name.encode()))
        accounts += [] if account is None else [account]
        is_fused = name in NEVER_AGGREGATED or any(each.aggregations for each in accounts)
        if len(accounts) >= least_draws and is_fused:
            return
    pytest.fail(f"{name}: {len(accounts)} draws ran, and none was fused")


def test_each_layer_has_a_case():
    assert not shipped() - {*CASES, *WITH_STAND_INS, *NEEDS_A_GPU}


@pytest.mark.parametrize("name", sorted(CASES.keys() & shipped()))
def test_layer(name):
    assert_agrees(name, CASES[name])


def assert_all_agree_with_the_stand_ins():
    """`test_differential` calls this, in a process that has them."""
    for name, case in WITH_STAND_INS.items():
        # Older releases take their splines from a package that has no stand-in.
        if name != "SplineConv" or spline_conv.spline_basis is not None:
            assert_agrees(name, case, 3)
