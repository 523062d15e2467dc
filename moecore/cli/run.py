from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from attrs import asdict
from typer import Option

import moecore
from moecore.cli import options
from moecore.cli.output import printable, progress_bar, reporting, say
from moecore.streaming.trace import write_trace
from moecore.units import format_size


def run(
    model: options.Model,
    prompt: options.Prompt,
    offload: options.Offload = None,
    max_tokens: Annotated[
        int | None,
        Option(
            "--max-tokens", "-n", metavar="N", min=1, help="Default: until the answer or the context ends."
        ),
    ] = None,
    temperature: Annotated[float, Option("--temp", metavar="T", min=0, help="0 is greedy.")] = 0.0,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="For sampling. Default: random.")] = None,
    raw: options.Raw = False,
    ram: options.Ram = None,
    cache: options.Cache = None,
    context: options.Context = None,
    batch: options.Batch = None,
    threads: options.Threads = None,
    resident: Annotated[
        bool, Option("--resident", help="The reference run: stock llama.cpp with every weight loaded.")
    ] = False,
    experts_per_token: options.ExpertsPerToken = None,
    warm_start: Annotated[bool, Option(help="Preload the experts that were hot in the last run.")] = True,
    record_routes: Annotated[
        Path | None, Option(metavar="FILE", help="Write each token's experts to a new CSV file.")
    ] = None,
    registry: options.Registry = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Answer a prompt, reading experts from disk as they are needed.

    Example: moecore run gpt-oss-120b.gguf --ram 8G -p "Why is the sky blue?"
    """
    with reporting(verbose) as report:
        layout = report.fetch(model, registry)
        if resident and (ram or cache):
            report.warn("--resident holds every weight in memory, so --ram and --cache do not apply.")
        if record_routes and (resident or record_routes.exists()):
            raise moecore.InputError(
                f"Routes cannot be recorded to {record_routes}: the file exists, or the run is --resident.\n"
                "Name a new file, and stream."
            )
        with progress_bar() as show:
            session = moecore.stream(
                layout,
                ram=ram,
                cache=cache,
                context=context,
                batch=batch,
                threads=threads,
                resident=resident,
                offload=offload or (),
                warm_start=warm_start,
                experts_per_token=experts_per_token,
                on_progress=partial(show, "Loading"),
            )
        with session, _recording(session, record_routes):
            answer = session.generate(
                prompt, max_tokens=max_tokens, temperature=temperature, seed=seed, raw=raw
            )
            if as_json:
                list(answer)
            else:
                print_answer(answer, session)
            if answer.stop_reason == "context":
                report.warn("The context is full, so the answer was cut off. Raise --ctx for a longer one.")
        if as_json:
            report.print_json(
                {"text": answer.text, "tokens": answer.tokens, "stop_reason": answer.stop_reason}
                | asdict(answer.statistics)
                | {"ram": session.ram, "cache": session.cache}
            )


@contextmanager
def _recording(session: moecore.Session, path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    trace = session._record_routes()
    with path.open("x") as file:
        yield
        write_trace(file, trace)


def print_answer(answer: moecore.Generation, session: moecore.Session) -> None:
    try:
        for piece in answer:
            print(printable(piece.replace("\r", "")), end="", flush=True)
    finally:
        if answer.text and not answer.text.endswith("\n"):
            print(flush=True)
    figures = answer.statistics
    say(
        f"\nload {figures.load_seconds:.1f} s | "
        f"prompt {figures.prompt_token_count} tokens, {figures.prompt_tokens_per_second:.1f} tok/s | "
        f"answer {len(answer.tokens)} tokens, {figures.decode_tokens_per_second:.1f} tok/s"
    )
    memory = f"{'' if figures.lossless else 'LOSSY | '}peak RAM {format_size(figures.peak_rss)}"
    if session.ram is None:
        say(f"{memory} | resident")
    else:
        say(
            f"{memory} of {format_size(session.ram)} | cache {format_size(session.cache)}, "
            f"{figures.hit_rate:.0%} hits | read {format_size(figures.bytes_read)}"
        )
