"""What `moecore run` would hold, for a model that fits in neither VRAM nor RAM."""

from attrs import evolve, frozen

from moecore.architectures.descriptor import Role
from moecore.flags.settings import CPU, Settings
from moecore.model.layout import Layout
from moecore.placement.machine import Machine
from moecore.placement.placing import Placement, Placer
from moecore.streaming import budget
from moecore.streaming import settings as streaming
from moecore.units import MIB

DISK = "disk"
# Python with llama.cpp loaded, and what llama.cpp keeps for each word of the vocabulary.
_PROCESS = 128 * MIB
_PER_VOCABULARY_ENTRY = 1024
_USUAL_THREADS = 16


@frozen
class Streamed:
    args: list[str]
    placement: Placement


def streamed_placement(model: Layout, machine: Machine, context: int) -> Streamed | None:
    if not model.expert_count:
        return None
    run = streaming.Settings.choose(model, context, None, _USUAL_THREADS)
    settings = Settings(gpu_layers=0, context=context, batch=run.batch, ubatch=run.batch, all_logits=False)
    placer = Placer(model, machine, settings)
    resident = placer.place(settings)
    host, vocabulary = resident.devices[-1], placer.compute.logits // 4
    compute = (
        Placer(model, evolve(machine, gpus=(), unified=False), settings).place(settings).devices[-1].compute
    )
    needs = budget.Needs.of(
        model,
        run,
        process=_PROCESS + _PER_VOCABULARY_ENTRY * vocabulary,
        context=host.context,
        compute=compute,
        vocabulary=vocabulary,
    )
    cap = max(machine.ram - machine.system_ram, 0) // MIB * MIB
    cache = max(needs.cache_within(cap - needs.total(0) - MIB, None), needs.least_cache)
    weights = needs.dense + cache
    host = evolve(host, weights=weights, compute=needs.total(cache) - weights - host.context)
    cards = [evolve(card, compute=0) for card in resident.devices[:-1]]
    roles = {tensor.name: tensor.role for tensor in model.tensors}
    placement = evolve(
        resident,
        devices=(*cards, host),
        tensors={name: DISK if roles[name] is Role.EXPERT else CPU for name in resident.tensors},
        missing=max(-host.spare, 0),
    )
    return Streamed(["run", model.source, "--ram", f"{cap // MIB}MiB", "--ctx", str(context)], placement)
