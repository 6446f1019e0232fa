"""What each output means, for every sink."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    unit: str
    colours: str  # grey, turbo, viridis or classes
    limits: tuple[float, float] | None = None  # where the range is fixed


FLUX_UNIT = "photons/pixel/plane"
OUTPUTS = {
    "counts": Output("detections", "grey"),
    "flux": Output(FLUX_UNIT, "grey"),
    "snr": Output("", "viridis", (0, 1)),
    "radiance": Output(FLUX_UNIT, "grey"),
    "image": Output("", "grey", (0, 1)),
    "depth": Output("m", "turbo"),
    "confidence": Output("", "viridis", (0, 1)),
    "frames": Output(FLUX_UNIT, "grey"),
    "edges": Output("probability", "grey", (0, 1)),
    "segmentation": Output("class", "classes"),
    "snapshot_depth": Output("m", "turbo"),
}
DEFAULT_OUTPUTS = ("radiance", "image", "depth", "confidence", "edges", "segmentation")
DEPTHS = ("depth", "snapshot_depth")
CLASSES = (
    "sky",
    "building",
    "pole",
    "road",
    "pavement",
    "tree",
    "sign",
    "fence",
    "car",
    "pedestrian",
    "bicyclist",
)


def unit(name: str, metric: bool) -> str:
    """Depth is in metres only where the lens is known."""
    return "relative" if name in DEPTHS and not metric else OUTPUTS[name].unit
