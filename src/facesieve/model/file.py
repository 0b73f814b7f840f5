"""The model file: a safetensors file of arrays, with the tree of parts as JSON in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from facesieve.arrays import Array
from facesieve.errors import ModelError, cause_of
from facesieve.files import MODEL, PathLike, check_output, write_file
from facesieve.model.migrations import migrated
from facesieve.model.parts import Part

FORMAT_VERSION = 2

_KEY = "facesieve"  # All metadata goes under one key, because safetensors writes several keys in no fixed order.


def write_part(part: Part, path: PathLike, *, overwrite: bool = False) -> None:
    check_output(path, MODEL, overwrite=overwrite)
    arrays: dict[str, Array] = {}
    tree = _encode(part, "model", arrays)
    header = {"format": FORMAT_VERSION, "sha256": _digest(tree, arrays), "model": tree}
    write_file(path, safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}), ModelError)


def read_part(path: PathLike) -> Any:
    try:
        Path(path).open("rb").close()  # If this is a folder or a locked file, get the operating system's own error.
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise ModelError("a safetensors file, but not a facesieve model")
            header = json.loads(file.metadata()[_KEY])
            if header["format"] > FORMAT_VERSION:
                raise ModelError(
                    f"the file has format {header['format']}, and this version reads up to {FORMAT_VERSION}; "
                    "upgrade facesieve"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(header["model"], arrays) != header["sha256"]:
            raise ModelError("the file is damaged: its checksum does not match")
        return _decode(header["model"], arrays, header["format"])
    except (ModelError, OSError) as error:
        raise ModelError(f"{path}: {cause_of(error)}") from error
    except (safetensors.SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: not a facesieve model, or a damaged one ({error})") from error


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """Convert a value to JSON data. Its arrays are moved into `arrays`, and are referred to by name."""
    if isinstance(value, Part):
        return {"kind": value.kind} | {key: _encode(v, f"{name}.{key}", arrays) for key, v in value.fields().items()}
    if isinstance(value, np.ndarray):
        # Stages may share their weights, which are then written once.
        name = next((other for other, array in arrays.items() if _is_same(array, value)), name)
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    return value


def _is_same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()


def _decode(node: Any, arrays: Mapping[str, Array], version: int) -> Any:
    """The inverse of `_encode`, for a file of format `version`."""
    if isinstance(node, list):
        return tuple(_decode(item, arrays, version) for item in node)
    if not isinstance(node, dict):
        return node
    if "kind" not in node:
        return arrays[node["array"]]
    if node["kind"] not in Part.kinds:
        raise ModelError(f"this version does not know the part {node['kind']!r}; upgrade facesieve")
    fields = {key: _decode(value, arrays, version) for key, value in node.items() if key != "kind"}
    return Part.kinds[node["kind"]](**migrated(node["kind"], fields, version))


def _digest(tree: Any, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
