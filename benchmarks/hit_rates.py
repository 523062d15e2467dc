"""The cache policy's hit rate on routing traces, while decoding. See docs/benchmarks.md."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from moecore.streaming.policy import Heat, Slots
from moecore.streaming.trace import Visit, read_trace

_SHARES = (0.02, 0.04, 0.08, 0.16, 0.25)


def hit_rate(trace: list[Visit], room: int) -> float:
    """A prompt goes through token by token, since a small cache could not hold a batch's experts."""
    heat, hits, wanted = Heat(), 0, 0
    slots = Slots(heat, room)
    for (_, in_prompt), visits in groupby(sorted(trace), lambda visit: (visit.position, visit.in_prompt)):
        heat.advance(1, in_prompt=in_prompt)
        for visit in visits:
            heat.record(visit.layer, [visit.experts])
            keys = {(visit.layer, expert, 0) for expert in visit.experts}
            missing = sorted(keys - slots.of.keys())
            slots.admit(missing, keys)
            if not in_prompt:
                hits, wanted = hits + len(keys) - len(missing), wanted + len(keys)
    return hits / wanted


def main(traces: list[Path], experts: Annotated[int, typer.Option(help="In each layer.")] = 128) -> None:
    print("room for", *(f"{share:.0%}" for share in _SHARES), "of the experts")
    for path in traces:
        trace = read_trace(path)
        count = experts * len({visit.layer for visit in trace})
        print(path.name, *(f"{hit_rate(trace, int(share * count)):.3f}" for share in _SHARES))


if __name__ == "__main__":
    typer.run(main)
