"""Playing an ONNX file, which needs the extra `onnx`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tailbound.envs.host.dialects import MASK
from tailbound.errors import require_extra
from tailbound.policy.description import skeleton
from tailbound.policy.episode import Episode
from tailbound.rollout.graphs import GraphPolicy
from tailbound.runs.files import damaged, require_known_format


class Exported(GraphPolicy):
    """An exported policy, run by onnxruntime, so that the deployed file itself can be judged."""

    def __init__(self, path: Path) -> None:
        require_extra("onnxruntime", "onnx")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle threads would spin on the simulator's cores
        try:
            self._session = onnxruntime.InferenceSession(path, options)
            header = json.loads(self._session.get_modelmeta().custom_metadata_map["tailbound"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise damaged(path, error) from None
        require_known_format(path, header["format"])
        super().__init__(skeleton(header["policy"]))

    def episode(self, seed: int | None = None) -> Episode:
        return Episode(self._step, self.interface, seed)

    def step_all(self, memory: Any, observation: Any, signals: Any, noise: Any) -> Sequence[Any]:
        signals = signals if signals.size else np.zeros((len(signals), 1), np.float32)
        feed = {"observation": observation, "signals": signals, "memory": memory, "noise": noise}
        if flags := self.interface.observations.mask:
            feed |= {"observation": observation[:, :-flags], MASK: observation[:, -flags:]}
        return self._session.run(None, feed)

    def _step(self, *rows: np.ndarray) -> list[np.ndarray]:
        return [output[0] for output in self.step_all(*(row[None] for row in rows))]
