"""Files that are whole or absent, and pytrees of arrays in safetensors."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from tailbound.errors import InputError
from tailbound.hardware.keys import as_numbers, is_key

FORMAT, FORMAT_2 = 3, 2
"""Format 3 changed only configs and checkpoints, so other files are still written as format 2."""


def write_atomically(path: Path, data: bytes) -> None:
    """A crash or a full disk leaves the previous file as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is damaged or not ours ({cause}). Restore it from a copy, or train again."
    )


def newer_format(path: Path, found: Any) -> InputError:
    return InputError(
        f"{path} has format {found}, and this tailbound reads 1 to {FORMAT}. Upgrade tailbound."
    )


def require_known_format(path: Path, found: Any) -> None:
    if found not in range(1, FORMAT + 1):
        raise newer_format(path, found)


def save_tree(path: Path, tree: Any, header: dict[str, Any], format: int = FORMAT) -> None:
    # safetensors writes raw memory, so a transposed view would be saved wrongly.
    arrays = {name: np.asarray(as_numbers(leaf), order="C") for name, leaf in named_leaves(tree)}
    text = json.dumps({"format": format, **header})
    # An array, because entries of metadata come in a random order, and equal runs would differ.
    arrays["sha256"] = np.frombuffer(bytes.fromhex(_digest(text, arrays)), np.uint8)
    write_atomically(path, safetensors.numpy.save(arrays, {"tailbound": text}))


def digest_of(tree: Any) -> str:
    return _digest("", {name: np.asarray(leaf) for name, leaf in named_leaves(tree)})


def read_tree(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays by name, and the header."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(metadata["tailbound"])
        found = header["format"]
        checksum = metadata["sha256"] if found == 1 else arrays.pop("sha256").tobytes().hex()
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    require_known_format(path, found)
    if checksum != _digest(metadata["tailbound"], arrays):
        raise damaged(path, "its checksum does not match")
    return arrays, header


def fill_tree[Tree](path: Path, like: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    """`like`, with each leaf replaced by the saved array of the same name and shape."""
    leaves = []
    for name, leaf in named_leaves(like):
        saved: Any = arrays.get(name)
        if saved is not None and is_key(leaf):
            saved = jax.random.wrap_key_data(saved)
        if saved is None or saved.shape != leaf.shape:
            raise damaged(path, f"it has no {name} of shape {leaf.shape}")
        leaves.append(saved if isinstance(leaf, np.ndarray) else jax.device_put(saved))
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def named_leaves(tree: Any) -> list[tuple[str, Any]]:
    return [
        (jax.tree_util.keystr(path, simple=True, separator="."), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
