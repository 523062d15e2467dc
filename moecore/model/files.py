"""Finds a model's files on disk."""

import os
import stat
from pathlib import Path

from attrs import evolve

from moecore.errors import ModelError
from moecore.model.header import Header
from moecore.model.parser import Shard, parse_shard
from moecore.model.shards import SHARD_NAME, join_shards, sibling_names


def read_header(source: str | os.PathLike[str]) -> Header:
    """The header of the model at `source`: a file, any one of its shards, or a folder with one model."""
    # Symlinks stay unresolved: in the hub's cache, only the links carry the shards' names.
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~name.gguf")
    try:
        path = _only_model_in(path) if path.is_dir() else path
        named = _read_shard(path)
        paths = _shard_paths(path, named)
        shards = [named if other == path else _read_shard(other) for other in paths]
    except OSError as error:
        raise ModelError(
            f"{error.filename or path} cannot be read: {error.strerror}.\nGive the path of a .gguf file."
        ) from error
    return evolve(join_shards([*map(str, paths)], shards), shards=tuple(other.absolute() for other in paths))


def _only_model_in(folder: Path) -> Path:
    def starts_a_model(path: Path) -> bool:
        shard_name = SHARD_NAME.fullmatch(path.name)
        return "mmproj" not in path.name and (not shard_name or int(shard_name[2]) == 1)

    models = sorted(filter(starts_a_model, folder.glob("*.gguf")))
    if len(models) != 1:
        found = ", ".join(path.name for path in models) or "no GGUF model"
        raise ModelError(f"{folder} is a folder that holds {found}.\nGive the path of one .gguf file.")
    return models[0]


def _read_shard(path: Path) -> Shard:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ModelError(f"{path} is not a regular file.\nGive the path of a .gguf file on disk.")
    # Unbuffered, so that nothing past the header is read.
    with path.open("rb", buffering=0) as file:
        return parse_shard(file, str(path), status.st_size)


def _shard_paths(path: Path, shard: Shard) -> list[Path]:
    paths = [path.with_name(name) for name in sibling_names(str(path), path.name, shard)]
    missing = [other for other in paths if not other.exists()]
    if missing:
        raise ModelError(
            f"{missing[0]} is missing (found {len(paths) - len(missing)} shards, expected {len(paths)}).\n"
            "Download every shard into the same folder."
        )
    return paths
