"""Chooses a layer's range, and how far to smooth its channels, by the error that each choice leaves in its output."""

from dataclasses import dataclass, field

import numpy as np

from edge.engines.scales import Layer

TYPICAL_ROWS, PEAK_ROWS = 96, 12  # pixels or tokens kept from each exposure
SHARES_OF_PEAK = (1.2, 1.0, 0.85, 0.7, 0.55, 0.4, 0.25)
SMOOTHING_STRENGTHS = (0.5, 0.8)  # SmoothQuant's α (Xiao et al. 2023)
QUIETEST = 0.7  # of the median channel's peak
# Smoothing must bring the error down to this share. It costs a multiplication, and between convolutions a fusion too.
WORTH_SMOOTHING = {"MatMul": 0.8, "Conv": 0.5}


@dataclass
class Activations:
    """A weighted sample of a tensor's rows: some at random, and those with the largest values."""

    rows: list[np.ndarray] = field(default_factory=list)
    stands_for: list[np.ndarray] = field(default_factory=list)
    peaks: np.ndarray | float = 1e-3  # of each channel

    def add(self, tensor: np.ndarray, channel_axis: int, rng: np.random.Generator) -> None:
        rows = np.moveaxis(tensor, channel_axis, -1).reshape(-1, tensor.shape[channel_axis])
        sizes = np.abs(rows)
        self.peaks = np.maximum(self.peaks, sizes.max(axis=0))
        peak = np.argsort(sizes.max(axis=1))[-PEAK_ROWS:]
        self.rows += [rows[peak], rows[rng.integers(len(rows), size=TYPICAL_ROWS)]]
        self.stands_for += [np.full(len(peak), 1 / len(rows)), np.full(TYPICAL_ROWS, 1 / TYPICAL_ROWS)]


def choose(names: list[str], weights: np.ndarray, seen: Activations, operator: str) -> Layer:
    """`weights` is input channels × output channels × taps."""
    rows, stands_for = np.concatenate(seen.rows), np.concatenate(seen.stands_for).astype(np.float32)
    power, gain = stands_for @ rows**2, np.square(weights).sum(axis=(1, 2))

    def best(smoothing: np.ndarray) -> tuple[float, float]:
        moved, x = weights * smoothing[:, None, None], rows / smoothing
        limits = np.abs(moved).max(axis=(0, 2), keepdims=True) + 1e-12
        from_weights = power / smoothing**2 @ _rounding_error(moved, limits).sum(axis=(1, 2))
        peak = float((seen.peaks / smoothing).max())
        return min(
            (float(from_weights + stands_for @ _rounding_error(x, peak * share) @ (gain * smoothing**2)), peak * share)
            for share in SHARES_OF_PEAK
        )

    error, limit = best(np.ones(len(weights), np.float32))
    layer, to_beat = Layer(names, _short(limit)), WORTH_SMOOTHING[operator] * error
    # A channel that these few exposures left quiet may be loud in another, and would then be clipped.
    peaks = np.maximum(seen.peaks, QUIETEST * np.median(seen.peaks))
    for strength in SMOOTHING_STRENGTHS:
        wanted = peaks**strength / (np.abs(weights).max(axis=(1, 2)) + 1e-6) ** (1 - strength)
        smoothing = [_short(factor) for factor in np.clip(wanted / np.median(wanted), 1 / 32, 32)]
        error, limit = best(np.array(smoothing, np.float32))
        if error < to_beat:
            layer, to_beat = Layer(names, _short(limit), smoothing), error
    return layer


def _rounding_error(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    step = limit / 127
    return np.square(np.rint(values / step).clip(-128, 127) * step - values)


def _short(number: float) -> float:
    """As many digits as FP16 keeps."""
    return float(f"{number:.3g}")
