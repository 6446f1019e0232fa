"""Autoregressive depth: a causal Transformer writes depth tokens, steered by DINOv2's view of the image."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.engines import backbone
from edge.engines.networks.control import TAPS, ControlEncoder
from edge.engines.networks.layers import (
    Block,
    Cache,
    Norm,
    conv,
    dtype_of,
    pieces,
    quiet,
    resize,
    to_depth,
    to_image,
    to_tokens,
)
from edge.engines.networks.network import Network
from edge.engines.networks.tokenizer import LEVEL_SCALE, Tokenizer

CLOSE_ENOUGH = math.log(1.25)


@dataclass(frozen=True)
class Config:
    grid: tuple[int, int] = (14, 28)
    lattice: tuple[int, int] | None = (2, 2)  # a group is one place of every cell; None decodes token by token
    width: int = 128
    layers: int = 4
    head_width: int = 32
    control_layers: tuple[int, ...] = (0, 2)
    code_width: int = 8
    tokenizer_width: int = 64


class Decoder(nn.Module):
    """Tensors here are in decoding order: group after group."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width, tokens, features = config.width, math.prod(config.grid), len(TAPS) * backbone.WIDTH
        self.lattice = config.lattice or config.grid
        self.group = tokens // math.prod(self.lattice)
        self.reduce, self.summarise, self.mix = (
            nn.Linear(features, width),
            nn.Linear(features, width),
            conv(width, width),
        )
        self.controls = nn.ModuleList(nn.Linear(width, width) for _ in config.control_layers)
        self.position = nn.Parameter(0.1 * torch.randn(1, width, config.grid[0], 4))
        self.embed = nn.Linear(config.code_width, width)
        self.blocks = nn.ModuleList(Block(width, config.head_width, 4) for _ in range(config.layers))
        self.norm, self.head = Norm(width), quiet(nn.Linear(width, 2 * config.code_width))

    def steer(self, features: Tensor) -> list[Tensor]:
        """The control tokens of each layer that takes them."""
        x = to_image(self.reduce(features[:, 1:]) + self.summarise(features[:, :1]), self.config.grid)
        x = x + resize(self.position, self.config.grid)
        x = self.to_decoding_order(to_tokens(x + F.relu(self.mix(x))))
        return [control(x) for control in self.controls]

    def forward(self, controls: list[Tensor], codes: Tensor, codebook: Tensor) -> Tensor:
        """Every token's logits at once, given all the codes: teacher forcing, with no cache."""
        group = torch.arange(codes.shape[1], device=codes.device) // self.group
        causal = torch.where(group[:, None] >= group, 0.0, -torch.inf)
        return self._predict(controls, F.pad(codes[:, : -self.group], (0, 0, self.group, 0)), codebook, bias=causal)

    def generate(self, controls: list[Tensor], codebook: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and expected codes, a group at a time. The expected code cannot flip as the likeliest can."""
        caches: list[Cache] = [[] for _ in self.blocks]
        logits, codes = [], [codebook.new_zeros(len(controls[0]), self.group, codebook.shape[1])]
        for own in zip(*(pieces(control, math.prod(self.lattice), dim=1) for control in controls), strict=True):
            logits.append(self._predict(list(own), codes[-1], codebook, caches=caches))
            codes.append(logits[-1].softmax(dim=-1) @ codebook)
        return torch.cat(logits, dim=1), torch.cat(codes[1:], dim=1)

    def to_decoding_order(self, tokens: Tensor) -> Tensor:
        (rows, columns), (down, across) = self.config.grid, self.lattice
        cells = tokens.reshape(-1, rows // down, down, columns // across, across, tokens.shape[2])
        return cells.permute(0, 2, 4, 1, 3, 5).flatten(1, 4)

    def to_raster_order(self, tokens: Tensor) -> Tensor:
        (rows, columns), (down, across) = self.config.grid, self.lattice
        groups = tokens.reshape(-1, down, across, rows // down, columns // across, tokens.shape[2])
        return groups.permute(0, 3, 1, 4, 2, 5).flatten(1, 4)

    def _predict(
        self,
        controls: list[Tensor],
        previous: Tensor,
        codebook: Tensor,
        bias: Tensor | None = None,
        caches: list[Cache] | None = None,
    ) -> Tensor:
        x = self.embed((previous / LEVEL_SCALE).to(dtype_of(self)))
        control_at = dict(zip(self.config.control_layers, controls, strict=True))
        for layer, block in enumerate(self.blocks):
            x = block(x + control_at[layer] if layer in control_at else x, None, bias, caches and caches[layer])
        # The logits are a Gaussian over the codebook, so a near miss teaches the neighbouring codes too.
        centre, sharpness = pieces(self.head(self.norm(x)).float(), 2, dim=2)
        centre = torch.cat([centre[..., :1] * LEVEL_SCALE, centre[..., 1:]], dim=-1)
        precision = sharpness.clamp(-6, 4).exp()
        return torch.cat([centre * precision, -precision / 2], dim=-1) @ torch.cat([codebook, codebook**2], dim=1).T


class Depth(Network):
    presets: ClassVar = {"edge": Config(), "paper": Config((16, 32), None, 768, 12, 64, (0, 4, 8), 256, 128)}
    inputs = ("luminance", "lens")
    outputs = ("depth", "confidence")
    stride = 1
    revision = 2

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.backbone, self.decoder = ControlEncoder(config.grid), Decoder(config)
        self.tokenizer = Tokenizer(config.code_width, config.tokenizer_width)

    def forward(self, luminance: Tensor, lens: Tensor) -> tuple[Tensor, Tensor]:
        grid, size, codebook = self.config.grid, luminance.shape[2:], self.tokenizer.codebook.float()
        logits, codes = self.decoder.generate(self.decoder.steer(self.backbone(luminance)), codebook)
        log_depth = self.tokenizer.decode(self.decoder.to_raster_order(codes), grid)
        # Confidence is the chance, by the tokens' own spread, of being within 25 %.
        variance = logits.softmax(dim=-1) @ codebook[:, :1] ** 2 - codes[..., :1] ** 2
        chance = torch.erf(CLOSE_ENOUGH * LEVEL_SCALE / (2 * variance.clamp(min=1e-4)).sqrt())
        confidence = to_image(self.decoder.to_raster_order(chance), grid)
        return to_depth(resize(log_depth, size), lens), resize(confidence, size)
