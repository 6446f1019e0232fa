"""Keeps ReLUs from dying. Muon moves a layer's mean as boldly as the rest of it, which can switch whole blocks off."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn
from torch.nn import functional as F

DEEPEST = 1.5  # standard deviations by which a unit's mean may lie below zero
STRENGTH = 0.003


@contextmanager
def sleep_penalties(module: nn.Module) -> Iterator[list[Tensor]]:
    """Collects one penalty for each ReLU that runs. Unlike the loss, it still has a gradient once a unit is off."""
    penalties: list[Tensor] = []

    def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
        units = inputs[0] if inputs[0].ndim == 3 else inputs[0].movedim(1, -1)
        units = units.flatten(0, -2)
        if len(units) >= 64:
            spread = units.detach()[::7].std(dim=0).clamp(min=1e-3)
            penalties.append(STRENGTH * F.relu(-units.mean(dim=0) / spread - DEEPEST).mean())

    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.ReLU):
                hooks.enter_context(layer.register_forward_pre_hook(record))
        yield penalties
