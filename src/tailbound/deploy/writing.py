"""Writing an ONNX file, which needs the extra `onnx`."""

from pathlib import Path

from tailbound.errors import InputError, require_extra
from tailbound.policy.policy import Policy
from tailbound.runs.files import write_atomically


def write_onnx(policy: Policy, path: Path) -> None:
    require_extra("onnx", "onnx")
    from tailbound.deploy.model import build_model

    data = build_model(policy).SerializeToString()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'policy.onnx'}.")
    if path.exists() and path.read_bytes() != data:
        raise InputError(
            f"{path} exists, and is not this policy. Choose another name, or delete it."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another place.") from None
