"""Chooses a layer's range, and how far to even out its channels, by the error that each choice leaves in its output."""

from dataclasses import dataclass, field, replace

import numpy as np

from edge.engines.scales import Layer

TYPICAL_ROWS, PEAK_ROWS = 96, 12  # pixels or tokens kept from each exposure
# In a Transformer the peaks carry meaning, and a new scene brings new ones, so none is clipped.
SHARES_OF_PEAK = {"MatMul": (1.2, 1.0), "Conv": (1.2, 1.0, 0.85, 0.7, 0.55, 0.4, 0.25)}
ROOM = {"MatMul": 0.95, "Conv": 0.3}  # every channel may be as loud as this quantile of them
SMOOTHING_STRENGTHS = (0.5, 0.75, 0.95)  # SmoothQuant's α (Xiao et al. 2023)
# Smoothing must bring the error down to this share. It costs a multiplication, and between convolutions a fusion too.
WORTH_SMOOTHING = {"MatMul": 0.8, "Conv": 0.5}


@dataclass
class Activations:
    """A weighted sample of a tensor's rows: some at random, and those with the largest values."""

    rows: list[np.ndarray] = field(default_factory=list)
    stands_for: list[np.ndarray] = field(default_factory=list)
    means: list[np.ndarray] = field(default_factory=list)  # this and the rest are of each channel
    lowest: np.ndarray | float = 0.0
    highest: np.ndarray | float = 1e-3

    def add(self, tensor: np.ndarray, channel_axis: int, rng: np.random.Generator) -> None:
        rows = np.moveaxis(tensor, channel_axis, -1).reshape(-1, tensor.shape[channel_axis])
        self.means.append(rows.mean(axis=0))
        self.lowest = np.minimum(self.lowest, rows.min(axis=0))
        self.highest = np.maximum(self.highest, rows.max(axis=0))
        peak = np.argsort(np.abs(rows).max(axis=1))[-PEAK_ROWS:]
        self.rows += [rows[peak], rows[rng.integers(len(rows), size=TYPICAL_ROWS)]]
        self.stands_for += [np.full(len(peak), 1 / len(rows)), np.full(TYPICAL_ROWS, 1 / TYPICAL_ROWS)]


def choose(names: list[str], weights: np.ndarray, seen: Activations, operator: str) -> Layer:
    """`weights` is input channels × output channels × taps."""
    rows, stands_for = np.concatenate(seen.rows), np.concatenate(seen.stands_for).astype(np.float32)
    mean = np.mean(seen.means, axis=0)
    power, gain = stands_for @ (rows - mean) ** 2, np.square(weights).sum(axis=(1, 2))
    peaks = np.maximum(seen.highest, -seen.lowest)

    def best(smoothing: np.ndarray, centre: np.ndarray, peaks: np.ndarray) -> tuple[float, float]:
        moved, x = weights * smoothing[:, None, None], (rows - centre) / smoothing
        limits = np.abs(moved).max(axis=(0, 2), keepdims=True) + 1e-12
        from_weights = power / smoothing**2 @ _rounding_error(moved, limits).sum(axis=(1, 2))
        peak = float((peaks / smoothing).max())
        return min(
            (float(from_weights + stands_for @ _rounding_error(x, peak * share) @ (gain * smoothing**2)), peak * share)
            for share in SHARES_OF_PEAK[operator]
        )

    def with_room(spans: np.ndarray) -> np.ndarray:
        """A channel that these few exposures left quiet may be loud in another."""
        return np.maximum(spans, np.quantile(spans, ROOM[operator]))

    centre = np.zeros_like(mean)
    error, limit = best(np.ones_like(mean), centre, peaks)
    layer = Layer(names, _short(limit), mean=[_short(each) for each in mean])
    to_beat = WORTH_SMOOTHING[operator] * error
    if shifted := operator == "MatMul":  # a convolution's padding would not move with the rest
        peaks = with_room(np.subtract(seen.highest, seen.lowest)) / 2
        # The room is shared out as the two ends are, so that after a GELU it all lies above.
        centre = peaks * (seen.highest + seen.lowest) / (seen.highest - seen.lowest)
    for strength in SMOOTHING_STRENGTHS:
        wanted = with_room(peaks) ** strength / (np.abs(weights).max(axis=(1, 2)) + 1e-6) ** (1 - strength)
        smoothing = [_short(factor) for factor in np.clip(wanted / np.median(wanted), 1 / 32, 32)]
        error, limit = best(np.array(smoothing, np.float32), centre, peaks)
        if error < to_beat:
            shift = np.rint(centre / smoothing * 127 / _short(limit)).astype(int).tolist() if shifted else None
            layer, to_beat = replace(layer, limit=_short(limit), smoothing=smoothing, shift=shift), error
    return layer


def _rounding_error(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    step = limit / 127
    return np.square(np.rint(values / step).clip(-128, 127) * step - values)


def _short(number: float) -> float:
    """As many digits as FP16 keeps."""
    return float(f"{number:.3g}")
