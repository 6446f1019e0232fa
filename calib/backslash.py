"""BackSlash: training under a rate constraint, so that the weights compress and prune well."""

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor, nn

SCHEDULES = {"off": 0.0, "half": 0.5, "full": 1.0}  # the share of pre-training under the constraint
EPSILON = 1e-3
_SHAPES = np.geomspace(0.1, 4, 400)
_MOMENT_RATIOS = np.exp(2 * gammaln(2 / _SHAPES) - gammaln(1 / _SHAPES) - gammaln(3 / _SHAPES))


class RateConstraint:
    """λ · mean((|θ| + ε)^ν), where ν is the shape of the generalised Gaussian that fits the weights."""

    def __init__(self, module: nn.Module, strength: float, schedule: str) -> None:
        self.weights = [weight for weight in module.parameters() if weight.ndim > 1]
        self.strength, self.until = strength, SCHEDULES[schedule]
        # Tensors, so that a captured training step sees them change.
        self.shape, self.active = self.weights[0].new_ones(()), self.weights[0].new_zeros(())

    def update(self, progress: float) -> None:
        self.active.fill_(progress < self.until)
        self.shape.fill_(estimate_shape(torch.cat([weight.detach().flatten() for weight in self.weights])))

    def __call__(self) -> Tensor:
        total = torch.stack([(weight.abs() + EPSILON).pow(self.shape).sum() for weight in self.weights]).sum()
        return self.active * self.strength * total / sum(weight.numel() for weight in self.weights)


def estimate_shape(values: Tensor) -> float:
    """By the method of moments: E[|θ|]² / E[θ²] rises with the shape."""
    return float(np.interp(float(values.abs().mean() ** 2 / values.square().mean()), _MOMENT_RATIOS, _SHAPES))
