import sys
from typing import Annotated

import typer

import moecore
from moecore.cli import machine, options, picture
from moecore.cli.output import DIFFERS_OR_DOES_NOT_FIT, printable, reporting, say
from moecore.flags.pasting import MAX_COMMAND_LENGTH
from moecore.units import format_mib


def check(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND]", help="As words, as one quoted text, or else on standard input."
        ),
    ] = None,
    gpus: machine.Gpus = None,
    ram: machine.Ram = None,
    unified: machine.Unified = False,
    workers: machine.Workers = None,
    backend: machine.Backend = None,
    margin: machine.Margin = machine.USUAL_MARGIN,
    reserve: machine.Reserve = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Stands in for the model that the command names."),
    ] = None,
    build: machine.Build = None,
    shell: machine.Shell = machine.USUAL_SHELL,
    registry: options.Registry = None,
    as_json: options.Json = False,
) -> None:
    """Say where a llama.cpp command puts every tensor, whether it fits, and what would be better.

    Example: moecore check --gpu 24G --ram 64G -- llama-server -m model.gguf -c 32768 -ngl 99 -ot exps=CPU
    """
    with reporting() as report:
        target = machine.describe(gpus, ram, unified, workers, backend, margin, reserve)
        layout = moecore.open(model, registry=registry or ()) if model else None
        review = moecore.check(_command(words), target, model=layout, build=build, registry=registry or ())
        better = review.better
        if as_json:
            report.warn(*review.model.warnings, *review.warnings)
            offer = better and {
                "method": better.method,
                "args": better.args,
                "command": better.command(shell),
            }
            report.print_json(picture.as_json(review) | {"better": offer})
        else:
            verdict = "It fits" if review.fits else f"It is short by {format_mib(review.missing)}"
            print(f"{verdict}, with a context of {review.context}.\n")
            picture.show(review.model, review)
            report.warn(*review.model.warnings, *review.warnings)
            if better:
                print(f"\n{'This puts more on the GPU' if review.fits else 'This fits'}:")
                print(printable(better.command(shell)))
        if not review.fits:
            raise typer.Exit(DIFFERS_OR_DOES_NOT_FIT)


def _command(words: list[str] | None) -> str | list[str]:
    if words and words != ["-"]:
        return words[0] if len(words) == 1 else words
    if sys.stdin.isatty():
        say("Paste the command, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
    return sys.stdin.buffer.read(4 * MAX_COMMAND_LENGTH + 1).decode(errors="replace")
