"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A GGUF file or shard, a folder with one model, a URL, or hf:owner/repo[:quant].",
    ),
]
Registry = Annotated[
    list[str] | None, Option("--registry", metavar="FILE", help="More registry lines. May be repeated.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, with sizes in bytes.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show llama.cpp's log.")]
Prompt = Annotated[str, Option("--prompt", "-p", metavar="TEXT", help="What to ask the model.")]
Raw = Annotated[bool, Option("--raw", help="Do not put the prompt through the model's chat template.")]
Ram = Annotated[
    str | None,
    Option("--ram", metavar="SIZE", help="Cap on the whole process, like 8G. Default: what is safely free."),
]
Cache = Annotated[
    str | None,
    Option("--cache", metavar="SIZE", help="Size of the expert cache. Default: the rest of --ram."),
]
Context = Annotated[
    str | None, Option("--ctx", "-c", metavar="N", help="Context in tokens, like 8192 or 32k. Default: 4096.")
]
Batch = Annotated[
    int | None, Option("--batch", "-b", metavar="N", help="Prompt tokens per pass. Default: 512.")
]
Threads = Annotated[
    int | None, Option("--threads", "-t", metavar="N", help="Default: one per physical core.")
]
Offload = Annotated[
    list[str] | None,
    Argument(metavar="[-- FLAGS]", help="llama.cpp's flags for what goes on GPUs, as `plan` writes them."),
]
ExpertsPerToken = Annotated[
    int | None,
    Option(metavar="K", help="LOSSY: use fewer experts than the model does. Faster, and changes the output."),
]
