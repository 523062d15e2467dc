"""Finds a model's files on disk and joins their headers."""

import os
import re
import stat
from collections import Counter
from pathlib import Path

from moecore.errors import ModelError
from moecore.model.header import Header
from moecore.model.parser import Shard, is_split, parse_shard

_SHARD_NAME = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.DOTALL)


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
    _check_shards_match(paths, shards)
    _check_is_model(paths[0], shards[0].metadata)
    unknown_types = sorted({type_id for shard in shards for type_id in shard.unknown_types})
    return Header(
        shards=tuple(other.absolute() for other in paths),
        metadata=shards[0].metadata,
        tensors=tuple(tensor for shard in shards for tensor in shard.tensors),
        warnings=tuple(
            f"Tensor type {type_id} is unknown, perhaps a fork's. Its tensors are sized by the gap to "
            "the next one, which may include a few bytes of padding."
            for type_id in unknown_types
        ),
    )


def _only_model_in(folder: Path) -> Path:
    def starts_a_model(path: Path) -> bool:
        shard_name = _SHARD_NAME.fullmatch(path.name)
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
    if not is_split(shard.metadata):
        return [path]
    count = shard.metadata["split.count"]
    name = _SHARD_NAME.fullmatch(path.name)
    if not name or int(name[3]) != count:
        raise ModelError(
            f"{path} is one of {count} shards, but its name does not say so "
            f"(expected NAME-00001-of-{count!s:0>5}.gguf and so on).\nGive the shards their original names."
        )
    paths = [path.with_name(f"{name[1]}-{i + 1:05}-of-{name[3]}.gguf") for i in range(int(name[3]))]
    missing = [other for other in paths if not other.exists()]
    if missing:
        raise ModelError(
            f"{missing[0]} is missing (found {len(paths) - len(missing)} shards, expected {count}).\n"
            "Download every shard into the same folder."
        )
    return paths


def _check_shards_match(paths: list[Path], shards: list[Shard]) -> None:
    names = Counter(tensor.name for shard in shards for tensor in shard.tensors)
    repeated = [name for name, count in names.items() if count > 1]
    advice = "Download all shards again, from one upload of one quantisation."
    if len(shards) > 1:
        for index, (path, shard) in enumerate(zip(paths, shards, strict=True)):
            number = shard.metadata.get("split.no")
            if number != index:
                raise ModelError(f"{path} has split.no {number!r} (expected {index}).\n{advice}")
        expected = shards[0].metadata.get("split.tensors.count", names.total())
        if expected != names.total():
            raise ModelError(
                f"The shards of {paths[0]} hold {names.total()} tensors (expected {expected}).\n{advice}"
            )
    if repeated:
        raise ModelError(f"{paths[0]} has the tensor {repeated[0]!r} twice.\nDownload the model again.")


def _check_is_model(path: Path, metadata: dict[str, object]) -> None:
    architecture, kind = metadata.get("general.architecture"), metadata.get("general.type", "model")
    if architecture == "clip" or kind == "mmproj":
        found = "an mmproj file (a vision or audio projector)"
    elif kind in ("adapter", "imatrix"):
        found = f"an {kind} file"
    elif not isinstance(architecture, str):
        found = "a GGUF file without general.architecture"
    else:
        return
    raise ModelError(f"{path} is {found}, where a language model was expected.\nGive the main .gguf file.")
