"""Muon (Jordan et al. 2024): momentum, orthogonalised. `torch.optim.Muon` takes no convolutions."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.92
WEIGHT_DECAY = 0.02


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], rate: Tensor) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = _orthogonalise(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                # Scaled to the size of an Adam step, so that one learning rate serves both.
                step = direction.reshape(weight.shape) * (0.2 * max(direction.shape) ** 0.5)
                weight -= group["lr"] * step.add_(weight, alpha=WEIGHT_DECAY)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Newton–Schulz iterations that push every singular value towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
