"""Reads registry files: one line per architecture, naming its plugin."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import yaml
from attrs import field, frozen

from moecore.errors import RegistryError
from moecore.units import MIB

ENVIRONMENT_VARIABLE = "MOECORE_REGISTRY"
MAX_FILE_BYTES = MIB
CHECKS = ("bytes", "memory", "flags", "streaming")
GRAPHS = ("standard", "keeps_last_block")
_ADVICE = "Write one line per architecture, like this:\nmy-architecture: {plugin: qwen3moe}"


@frozen
class Entry:
    architecture: str
    plugin: str
    options: Mapping[str, object]
    origin: str
    """The file and line, for messages."""
    graph: str | None = None
    """One of GRAPHS, if llama.cpp's graph for it is known to run as moecore sketches it."""
    unverified: Mapping[str, str] = field(factory=dict)
    """From each of CHECKS that the conformance suite cannot confirm, to the reason."""
    built_in: bool = False


def load_registry(files: Iterable[str | os.PathLike[str]] = ()) -> dict[str, Entry]:
    """Built-in lines, then those of MOECORE_REGISTRY, then `files`. A later file wins."""
    from_environment = filter(None, os.environ.get(ENVIRONMENT_VARIABLE, "").split(os.pathsep))
    paths = [Path(os.path.expanduser(file)) for file in (_built_in(), *from_environment, *files)]  # noqa: PTH111
    return {entry.architecture: entry for path in paths for entry in _read(path)}


def _built_in() -> Path:
    in_wheel = Path(__file__).parents[1] / "registry.yaml"
    in_checkout = Path(__file__).parents[2] / "registry.yaml"
    return in_wheel if in_wheel.exists() else in_checkout


def _read(path: Path) -> list[Entry]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise RegistryError(f"{path} is too large for a registry (expected at most 1 MiB).\n{_ADVICE}")
        return list(_parse(path, yaml.SafeLoader(content)))
    except OSError as error:
        raise RegistryError(
            f"The registry {path} cannot be read: {error.strerror}.\n"
            f"Check the path given by --registry or {ENVIRONMENT_VARIABLE}."
        ) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = str(error).replace('in "<byte string>", ', "at ")
        raise RegistryError(f"{path} is not valid YAML: {problem}\n{_ADVICE}") from error


def _parse(path: Path, loader: yaml.SafeLoader) -> Iterator[Entry]:
    # Nodes rather than values: they keep line numbers and repeated keys.
    root = loader.get_single_node()
    if root is None or root.value == "":
        return
    if not isinstance(root, yaml.MappingNode):
        raise RegistryError(f"{path} holds a list or plain text (expected `name: value` lines).\n{_ADVICE}")
    seen = set()
    for key, value in root.value:
        origin = f"{path}, line {key.start_mark.line + 1},"
        options = loader.construct_object(value, deep=True)
        plugin = options.get("plugin") if isinstance(options, dict) else None
        if not isinstance(key.value, str) or not isinstance(plugin, str):
            raise RegistryError(f"{origin} names no plugin.\n{_ADVICE}")
        if key.value in seen:
            raise RegistryError(f"{origin} lists {key.value!r} a second time.\nKeep one of the two lines.")
        seen.add(key.value)
        graph = options.get("graph")
        if graph is not None and graph not in GRAPHS:
            raise RegistryError(
                f"{origin} sets graph to {graph!r} (expected {' or '.join(GRAPHS)}).\nCorrect it."
            )
        unverified = options.get("unverified", {})
        if not isinstance(unverified, dict) or not set(unverified) <= set(CHECKS):
            raise RegistryError(
                f"{origin} sets unverified to {unverified!r} (expected reasons for any of "
                f"{', '.join(CHECKS)}).\n"
                "Write it like unverified: {memory: the reason}"
            )
        for_plugin = {
            name: options[name] for name in options if name not in ("plugin", "graph", "unverified")
        }
        yield Entry(key.value, plugin, for_plugin, origin, graph, unverified, path == _built_in())
