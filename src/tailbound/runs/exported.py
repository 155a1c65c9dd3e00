"""Playing an ONNX file, which needs the extra `onnx`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tailbound.envs.host.dialects import MASK
from tailbound.errors import require_extra
from tailbound.policy.description import skeleton
from tailbound.policy.episode import Episode
from tailbound.runs.files import damaged, require_known_format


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
