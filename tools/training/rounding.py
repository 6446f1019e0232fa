"""Quantisation in the loop: noise like INT8's rounding, which needs no scales and so suits any later calibration."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from edge.engines.quantize import NARROWEST

STEP = 0.6 / 127  # of a tensor's peak; clipping and smoothing make a calibrated step about this fine


@contextmanager
def rounding(network: nn.Module) -> Iterator[None]:
    """While `network` trains, disturbs the input of each layer that could run in INT8."""

    def disturb(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (x,) = inputs
        lowest, highest = x.detach().aminmax()
        return x.addcmul(torch.empty_like(x).uniform_(-STEP / 2, STEP / 2), torch.maximum(highest, -lowest))

    hooks = [
        layer.register_forward_pre_hook(disturb)
        for layer in network.modules()
        if layer.training and isinstance(layer, nn.Linear | nn.Conv2d) and min(layer.weight.shape[:2]) >= NARROWEST
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
