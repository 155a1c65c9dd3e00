"""A run's curves as a TensorBoard event file. It needs the extra `tensorboard`."""

import math
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tailbound.errors import require_extra

SUFFIX = ".tailbound"


def require_tensorboard() -> None:
    require_extra("tensorboard", "tensorboard")


class TensorBoardLog:
    """It starts from all the rows so far, so that no step shows twice when a run continues."""

    def __init__(self, folder: Path, rows: Iterable[Mapping[str, float]]) -> None:
        require_tensorboard()
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        for earlier in folder.glob(f"events.out.tfevents.*{SUFFIX}"):
            earlier.unlink()
        self._file = EventFileWriter(str(folder.resolve()), flush_secs=5, filename_suffix=SUFFIX)
        rows = list(rows)
        self._began = time.time() - (rows[-1]["seconds"] if rows else 0)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        from tensorboard.compat.proto import event_pb2

        event = event_pb2.Event(wall_time=self._began + row["seconds"], step=int(row["steps"]))  # pyright: ignore[reportAttributeAccessIssue]
        for name, value in row.items():
            if name not in ("steps", "seconds") and math.isfinite(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._file.add_event(event)

    def close(self) -> None:
        self._file.close()
