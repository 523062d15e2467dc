"""The options that describe a machine, for `plan` and `check`."""

import os
from typing import Annotated, Any

from typer import Option

import moecore
from moecore.cli.output import say
from moecore.units import format_size

Gpus = Annotated[
    list[str] | None,
    Option(
        "--gpu", metavar="SIZE", help="A card's free memory, like 24G. Repeat it for each card, in order."
    ),
]
Ram = Annotated[str | None, Option("--ram", metavar="SIZE", help="All of the RAM. Default: this machine's.")]
Unified = Annotated[
    bool, Option("--unified", help="The GPU shares the RAM. --gpu is then the most it may take.")
]
Workers = Annotated[
    list[str] | None,
    Option("--rpc", metavar="HOST:PORT=SIZE", help="A llama.cpp RPC worker and its memory. May be repeated."),
]
Backend = Annotated[
    str | None,
    Option(metavar="NAME", help="cuda, rocm, vulkan, sycl or metal: names the cards. Default: cuda."),
]
Margin = Annotated[str, Option(metavar="SIZE", help="Left free on each card.")]
Reserve = Annotated[
    str | None, Option(metavar="SIZE", help="RAM left to the system. Default: an eighth, from 2 to 8 GiB.")
]
Build = Annotated[
    int | None,
    Option(metavar="N", min=1, help="llama.cpp's build number. Default: figures that hold for any."),
]
Shell = Annotated[str, Option(metavar="NAME", help="How to quote commands: posix, powershell or cmd.")]
USUAL_MARGIN = "1024MiB"
USUAL_SHELL = "powershell" if os.name == "nt" else "posix"


def describe(
    gpus: list[str] | None,
    ram: str | None,
    unified: bool,
    workers: list[str] | None,
    backend: str | None,
    margin: str,
    reserve: str | None,
) -> moecore.Machine:
    given: dict[str, Any] = {"ram": ram} if ram else {}
    machine = moecore.Machine(
        gpus=gpus or (),
        unified=unified,
        workers=[_worker(worker) for option in workers or () for worker in option.split(",")],
        backend=backend,
        margin=margin,
        reserve=reserve,
        **given,
    )
    if not ram:
        say(f"Assumed: this machine's {format_size(machine.ram)} of RAM. Set it with --ram.")
    if not (gpus or unified or workers):
        say("Assumed: no GPU. Describe each card with --gpu SIZE.")
    return machine


def _worker(text: str) -> tuple[str, str]:
    endpoint, equals, size = text.strip().partition("=")
    if not equals:
        raise moecore.InputError(f"--rpc {text} gives no size.\nWrite it like --rpc {text}=24G.")
    return endpoint, size
