"""The networks, in torch. Each is one definition with an `edge` and a `paper` preset."""

from dataclasses import replace
from typing import Any

from edge.engines.networks.compdae import CompDAE
from edge.engines.networks.depth import Depth
from edge.engines.networks.enhancer import ColourEnhancer, PhotonEnhancer
from edge.engines.networks.network import Network
from edge.engines.networks.spft import SPFT

NETWORKS: dict[str, Any] = {
    "enhancer": PhotonEnhancer,
    "colour": ColourEnhancer,
    "depth": Depth,
    "spft": SPFT,
    "compdae": CompDAE,
}


def build(name: str, preset: str = "edge", **changes: Any) -> Network:
    """An untrained network."""
    return NETWORKS[name](replace(NETWORKS[name].presets[preset], **changes))
