"""Writing an ONNX file, and playing one. Both need the extra `onnx`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tailbound.envs.host.dialects import MASK
from tailbound.errors import InputError, require_extra
from tailbound.policy.description import skeleton
from tailbound.policy.episode import Episode
from tailbound.policy.policy import Policy
from tailbound.runs.files import damaged, require_known_format, write_atomically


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


class Exported:
    """An exported policy, run by onnxruntime, so that the deployed file itself can be judged."""

    def __init__(self, path: Path) -> None:
        require_extra("onnxruntime", "onnx")
        import onnxruntime

        try:
            self._session = onnxruntime.InferenceSession(path)
            header = json.loads(self._session.get_modelmeta().custom_metadata_map["tailbound"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise damaged(path, error) from None
        require_known_format(path, header["format"])
        described = skeleton(header["policy"])
        self.interface, self.origin = described.interface, described.origin

    def episode(self, seed: int | None = None) -> Episode:
        return Episode(self._step, self.interface, seed)

    def _step(self, memory: Any, observation: Any, signals: Any, noise: Any) -> tuple[Any, Any]:
        signals = signals if len(signals) else np.zeros(1, np.float32)
        feed = {"observation": observation, "signals": signals, "memory": memory, "noise": noise}
        if flags := self.interface.observations.mask:
            feed |= {"observation": observation[:-flags], MASK: observation[-flags:]}
        outputs: Any = self._session.run(None, {name: row[None] for name, row in feed.items()})
        return outputs[0][0], outputs[1][0]
