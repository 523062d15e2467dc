"""Streamed decoding against resident decoding and against the limit. See docs/benchmarks.md."""

import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from attrs import frozen

import moecore
from benchmarks.disk import direct_bandwidth
from benchmarks.stand_in import FIRST_TOKEN, build_stand_in
from benchmarks.traces import Visit, read_trace, reference_misses
from moecore.streaming.foresight import Floats
from moecore.streaming.policy import Routes

_STAND_IN_LAYERS = 8


@frozen
class Round:
    streamed: moecore.Statistics
    resident: moecore.Statistics
    bandwidth: float
    needed_bytes_per_token: float

    @property
    def limit(self) -> float:
        """Tokens a second, if reads and compute overlapped perfectly."""
        seconds = 1 / self.resident.decode_tokens_per_second, self.needed_bytes_per_token / self.bandwidth
        return 1 / max(seconds)

    def figures(self) -> dict[str, float]:
        speed = self.streamed.decode_tokens_per_second
        return {
            "disk, GB/s": self.bandwidth / 1e9,
            "needed, MB/token": self.needed_bytes_per_token / 1e6,
            "hit rate": self.streamed.hit_rate,
            "resident, tok/s": self.resident.decode_tokens_per_second,
            "limit, tok/s": self.limit,
            "streamed, tok/s": speed,
            "share of the limit": speed / self.limit,
        }


def record_routes(session: moecore.Session, model: moecore.Layout) -> list[Visit]:
    """Listens in on the store. The list fills as the session generates."""
    store = session._runner.store
    assert store
    layers = [tensor.layer or 0 for tensor in model.tensors if tensor.role is moecore.Role.EXPERT]
    trace: list[Visit] = []
    require, position, last_layer, batch = store.require, 0, -1, 0

    def recording(stack: int, routes: Routes, hidden: Floats | None) -> dict[int, int]:
        nonlocal position, last_layer, batch
        layer = layers[stack]
        if layer != last_layer:
            if layer == layers[0]:
                position, batch = position + batch, len(routes)
            first = position + batch - len(routes)  # The last layer routes only the last token.
            trace.extend(Visit(first + i, layer, experts, position == 0) for i, experts in enumerate(routes))
        last_layer = layer
        return require(stack, routes, hidden)

    store.require = recording  # type: ignore[assignment, method-assign]
    return trace


def answer(session: moecore.Session, prompt: str | None, tokens: int) -> moecore.Generation:
    generation = session.generate(prompt or [FIRST_TOKEN], max_tokens=tokens)
    list(generation)
    if prompt is None and generation.tokens != list(range(FIRST_TOKEN + 1, FIRST_TOKEN + 1 + tokens)):
        sys.exit("The model did not replay its trace. For a real model, give --prompt.")
    return generation


def run_round(model: moecore.Layout, share: float, prompt: str | None, tokens: int) -> Round:
    cache = int(model.expert_bytes * share)
    bandwidth = direct_bandwidth(model.shards[-1])
    with moecore.stream(model, cache=cache) as session:
        trace = record_routes(session, model)
        streamed = answer(session, prompt, tokens)
    with moecore.stream(model, resident=True) as session:
        resident = answer(session, prompt, tokens)
    if streamed.statistics.logits_sha256 != resident.statistics.logits_sha256:
        sys.exit("The streamed and resident logits differ.")
    per_expert = model.bytes_by_role[moecore.Role.EXPERT] / (len(model.layers) * model.expert_count)
    needed = reference_misses(trace, int(cache / per_expert)) * per_expert / (len(streamed.tokens) - 1)
    return Round(streamed.statistics, resident.statistics, bandwidth, needed)


def main(
    model: Annotated[
        Path | None, typer.Option(help="Default: build the 15 GB stand-in, and delete it after.")
    ] = None,
    routes: Annotated[Path | None, typer.Option(help="A trace for the stand-in to replay.")] = None,
    prompt: Annotated[str | None, typer.Option(help="Needed for a real model.")] = None,
    cache_share: Annotated[float, typer.Option(help="The cache, as a share of all experts.")] = 0.1,
    tokens: Annotated[int, typer.Option(min=2)] = 148,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    """Measure streamed and resident decoding in one run."""
    with tempfile.TemporaryDirectory(dir=Path.cwd(), prefix="benchmark-") as folder:
        if model is None:
            print("Building the stand-in ...", file=sys.stderr)
            trace = read_trace(routes) if routes else []
            model = build_stand_in(Path(folder) / "stand-in.gguf", _STAND_IN_LAYERS, trace)
            os.sync()  # Or writing it out would compete with the first round.
        layout = moecore.open(model)
        results = [run_round(layout, cache_share, prompt, tokens).figures() for _ in range(rounds)]
    print(f"{model.name}: cache of {cache_share:.0%} of the experts, {tokens} tokens, logits identical")
    print(f"{'':20}{'median':>9}   rounds")
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"{name:20}{statistics.median(values):9.2f}  ", *(f"{value:.2f}" for value in values))


if __name__ == "__main__":
    typer.run(main)
