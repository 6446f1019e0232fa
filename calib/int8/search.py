"""Calibrates one network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge.backends.budget import Reference, Tensors, outputs_of, spent, swapped
from edge.backends.cpu import CpuBackend, advance
from edge.calib.int8.probe import Probe
from edge.calib.int8.ranges import Activations, choose
from edge.engines.prepare import prepare
from edge.engines.scales import Layer
from edge.plan import Stage

LATER_SHARE = 0.6  # of a later network's budget that the one before it may use
MARGIN = 0.95  # of the budget: a real engine rounds a little differently


@dataclass
class Finding:
    layer: Layer
    multiply_adds: int
    sensitivity: dict[str, float]  # the share of each output's budget that this layer alone uses
    int8: bool = True


@dataclass(frozen=True)
class Outcome:
    stage: Stage
    findings: list[Finding]
    multiply_adds: int  # with those that cannot be INT8
    results: list[Tensors]  # of the held-out exposures

    @property
    def int8_multiply_adds(self) -> int:
        return sum(finding.multiply_adds for finding in self.findings if finding.int8)


def calibrate_network(
    backend: CpuBackend,
    stage: Stage,
    calibrating: Sequence[Reference],
    held_out: Sequence[Reference],
    upstream: Sequence[Tensors],
    tick: Callable[[float], None],
) -> Outcome:
    """`upstream` holds the held-out exposures' tensors as the INT8 networks before this one leave them."""
    probe = Probe(prepare(backend.plan.models, stage.name, stage.outputs, backend.plan.shapes(stage)))
    findings = _measure(probe, backend, stage, calibrating, tick)
    # First to go is the layer that does most harm for the arithmetic it saves.
    ranked = sorted(findings, key=lambda each: -(max(each.sensitivity.values()) ** 2) / each.multiply_adds)
    tried: dict[int, list[Tensors]] = {}

    def holds(left_in_fp16: int) -> bool:
        network = probe.whole([finding.layer for finding in ranked[left_in_fp16:]])
        steps = swapped(backend.steps, stage, network, networks=True)
        own = outputs_of(swapped(backend.steps, stage, network))
        tried[left_in_fp16] = [advance(steps, tensors) for tensors in upstream]
        shares = spent(held_out, tried[left_in_fp16], outputs_of(steps))
        return all(share <= (MARGIN if name in own else LATER_SHARE) for name, share in shares.items())

    failing, holding = (-1, 0) if holds(0) else (0, len(ranked))
    while holding - failing > 1:
        middle = failing + max((holding - failing) // (3 if holding == len(ranked) else 2), 1)
        failing, holding = (failing, middle) if holds(middle) else (middle, holding)
    if holding not in tried:
        holds(holding)
    for finding in ranked[:holding]:
        finding.int8 = False
    tick(0.3)
    return Outcome(stage, findings, sum(probe.costs.values()), tried[holding])


def _measure(
    probe: Probe, backend: CpuBackend, stage: Stage, references: Sequence[Reference], tick: Callable[[float], None]
) -> list[Finding]:
    inner = list({name for site in probe.sites for name in site.inputs + probe.after(site)[1]} - set(probe.inputs))
    tapped, rng = probe.tapped(inner), np.random.default_rng(0)
    seen, probes = [Activations() for _ in probe.sites], []
    for number, reference in enumerate(references):
        tensors = reference.tensors | dict(zip(inner, tapped(*map(reference.tensors.get, stage.inputs)), strict=True))
        for site, activations in zip(probe.sites, seen, strict=True):
            for name in site.inputs:
                activations.add(tensors[name], 1 if site.operator == "Conv" else -1, rng)
        if number in (len(references) // 6, len(references) * 5 // 6):  # a dim one and a bright one
            probes.append((reference, tensors))
        tick(0.1 / len(references))

    findings = []
    for site, activations in zip(probe.sites, seen, strict=True):
        layer = choose(site.weights, probe.weights(site), activations, site.operator)
        alone, steps = probe.only(site, layer), swapped(backend.steps, stage, lambda: None)
        results = [advance(steps[1:], reference.tensors | alone(tensors)) for reference, tensors in probes]
        sensitivity = spent([reference for reference, _ in probes], results, outputs_of(steps))
        findings.append(Finding(layer, probe.cost(site), sensitivity))
        tick(0.6 / len(probe.sites))
    return findings
