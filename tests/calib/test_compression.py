import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gennorm

from edge.calib import golomb
from edge.calib.backslash import RateConstraint, estimate_shape
from edge.calib.prune import prune
from edge.engines.networks import build


def test_the_code_is_exp_golomb():
    assert golomb.encode(np.array([0, 1, 2, 3, 7])) == "1" + "010" + "011" + "00100" + "0001000"


@given(st.lists(st.floats(-4, 4), min_size=1))
def test_compressed_weights_come_back_within_half_a_step(weights):
    bits, table = golomb.compress(np.array(weights))
    np.testing.assert_allclose(table[golomb.decode(bits)], weights, rtol=0, atol=golomb.STEP / 2)
    fixed = len(weights) * max(np.ceil(np.log2(len(table))), 1)
    assert golomb.compression_rate(np.array(weights)) == pytest.approx(1 - len(bits) / fixed)


@pytest.mark.parametrize("shape", [0.5, 1, 2])
def test_the_shape_is_estimated_from_the_weights(shape):
    assert estimate_shape(torch.tensor(gennorm.rvs(shape, size=200_000, random_state=0))) == pytest.approx(shape, 0.05)


def test_the_longer_the_constraint_the_better_weights_compress():
    def rate_after(schedule):
        torch.manual_seed(0)
        layer, x = torch.nn.Linear(256, 16), torch.randn(64, 256)
        constraint, optimiser = RateConstraint(layer, 3), torch.optim.Adam(layer.parameters())
        for step in range(400):
            constraint.follow(schedule, step / 400)
            optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 400)
            optimiser.zero_grad()
            ((layer(x) - x[:, :16]).square().mean() + constraint()).backward()
            optimiser.step()
        return golomb.compression_rate(layer.weight.detach().numpy())

    assert rate_after("off") < rate_after("half") < rate_after("full")


def test_a_holding_constraint_presses_only_while_the_weights_compress_badly():
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 64)
    constraint = RateConstraint(layer, 1)
    constraint.hold()
    assert constraint() > 0
    layer.weight.data[2:] = 0
    constraint.hold()
    assert constraint() == 0


@torch.no_grad()
def test_pruning_removes_idle_heads_and_channels_and_keeps_the_output():
    torch.manual_seed(0)
    wide = build("compdae", width=32, blocks=2, heads=3, hidden=24).encoder
    for block in wide.blocks:
        block.space.inner[1].out.weight.normal_(0, 0.2)[:, :64] = 0
        block.project.weight.normal_(0, 0.2)[:, ::2] = 0
    inputs = torch.rand(4, 1, 64, 64), torch.rand(4, 1, 64, 64), torch.ones(4, 1, 1, 1)
    narrow = prune(wide, 1, 12, lambda: wide(*inputs))
    assert narrow.blocks[0].expand.weight.shape[0] == 12
    assert narrow.blocks[0].space.inner[1].query.weight.shape[0] == 32
    assert (narrow(*inputs) - wide(*inputs)).norm() < 0.01 * wide(*inputs).norm()
