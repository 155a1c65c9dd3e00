"""Gymnasium environments side by side, spread over processes when they are slow.

A slot's episodes follow from its seeds and actions alone, so the number of processes, which
depends on the clock and the machine, never changes a result.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import cloudpickle
import loky
import numpy as np
from numpy.typing import NDArray

from tailbound.envs.host.scripts import Script
from tailbound.envs.host.trial import same
from tailbound.envs.host.vec_env import Stepped, SyncVecEnv
from tailbound.envs.host.worker import Worker
from tailbound.envs.info import EnvInfo
from tailbound.text import Say

SECONDS_IN_A_SHARE = 0.0005
"""A process needs this much to do between two messages, or the messages cost what it saves."""
SECONDS_WORTH_STARTING = 10
SECONDS_TO_CLOSE, SECONDS_TO_CLOSE_IF_INTERRUPTED = 30, 1


class ProcessVecEnv:
    """Slot i lives in process i modulo their number, of which this one is the first."""

    def __init__(self, size: int, local: SyncVecEnv, workers: Sequence[Worker] = ()) -> None:
        self.size, self.local, self._workers = size, local, workers

    @property
    def processes(self) -> int:
        return len(self._workers) + 1

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        """The first observations."""
        return self._spread("reset", slots, np.asarray(seeds))[0]

    def step(self, slots: Sequence[int], actions: NDArray, repeat: int) -> Stepped:
        return Stepped._make(self._spread("step", slots, actions, repeat))

    def follow(self, scripts: Sequence[Script], *options: Any) -> bool:
        """`SyncVecEnv.follows` for all of them, of which each process takes one."""
        return all(self._everywhere("follows", [(script, *options) for script in scripts]))

    def close(self) -> None:
        """Close every instance. A slot gets a new one when it is next used."""
        self._everywhere("close", [()] * self.processes)

    def _everywhere(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        busy = list(zip(self._workers, arguments[1:], strict=False))
        for worker, theirs in busy:
            worker.ask(method, *theirs)
        return [getattr(self.local, method)(*arguments[0]), *(w.answer() for w, _ in busy)]

    def _spread(self, method: str, slots: Sequence[int], rows: NDArray, *rest: Any) -> Any:
        here = getattr(self.local, method)
        if not self._workers:
            return here(slots, rows, *rest)
        numbers, processes = np.asarray(slots), self.processes
        own, *shares = (np.flatnonzero(numbers % processes == i) for i in range(processes))
        busy = [pair for pair in zip(self._workers, shares, strict=True) if len(pair[1])]
        for worker, share in busy:
            worker.ask(method, numbers[share].tolist(), rows[share], *rest)
        answers = [here(numbers[own].tolist(), rows[own], *rest)] if len(own) else []
        answers += [worker.answer() for worker, _ in busy]
        order = np.concatenate([own, *shares]).argsort()
        return [np.concatenate(parts)[order] for parts in zip(*answers, strict=True)]


def processes_for(seconds_per_step: float, slots: int, steps: int, cores: int) -> int:
    """The fewest that are as fast as any number, given that the largest share sets the pace."""
    if seconds_per_step * steps < SECONDS_WORTH_STARTING:
        return 1
    most = max(1, min(cores, slots, int(slots * seconds_per_step / SECONDS_IN_A_SHARE)))
    largest_share = -(-slots // most)
    return -(-slots // largest_share)


@contextmanager
def open_vec_env(
    env_info: EnvInfo, slots: int, steps: int, processes: int | None, say: Say
) -> Iterator[ProcessVecEnv]:
    """For about `steps` steps. However it is left, no environment or process stays open."""
    wanted = processes or processes_for(env_info.seconds_per_step, slots, steps, loky.cpu_count())
    wanted = min(wanted, slots)
    workers: list[Worker] = []
    try:
        if wanted > 1:
            if obstacle := _start_workers(
                env_info, workers, wanted - 1, vouched=processes is not None
            ):
                _stop_workers(workers)
                say(f"stepping in one process, as {obstacle}")
            else:
                say(f"stepping {slots} copies in {wanted} processes")
        with closing(SyncVecEnv(env_info.host_config)) as local:
            yield ProcessVecEnv(slots, local, workers)
    finally:
        _stop_workers(workers)


def _start_workers(
    env_info: EnvInfo, workers: list[Worker], count: int, vouched: bool
) -> str | None:
    """Add to `workers`, or say what stands in the way.

    A worker lacks whatever the user's script has changed in a module, so it must show that its
    copy is the same as ours. Otherwise the verdict would be on another environment.
    """
    name, copies = env_info.name, env_info.copies
    if not copies.kind.trains_side_by_side:
        return f"{name} {copies.kind.value}."
    if copies.sample is None and not vouched:
        return (
            f"{name} {copies.kind.value}, and so we cannot confirm that another process makes "
            "the same environment. If it does, give workers=N, or --workers N."
        )
    try:
        config = cloudpickle.dumps(env_info.host_config)
        for _ in range(count):
            workers.append(Worker())
        for worker in workers:
            worker.ask("open", env_info.factory.file, config, env_info.actions)
        samples = [worker.answer() for worker in workers]
    except Exception as error:
        return (
            f"another cannot make {name} ({type(error).__name__}: {error}). "
            "Define it in a file, and name it as file.py:name."
        )
    if copies.sample is None:
        return None
    fix = "Give its constructor whatever your script now sets elsewhere"
    for sample in samples:
        if not same(copies.sample.trace, sample.trace):
            return f"{name} plays differently in another. {fix}."
        if not vouched and (value := copies.sample.attributes.first_difference(sample.attributes)):
            return f"{value} differs in another. {fix}, or give workers=N if that does not matter."
    return None


def _stop_workers(workers: list[Worker]) -> None:
    for worker in workers:
        worker.dismiss()
    interrupted = isinstance(sys.exception(), KeyboardInterrupt)
    deadline = time.monotonic() + (
        SECONDS_TO_CLOSE_IF_INTERRUPTED if interrupted else SECONDS_TO_CLOSE
    )
    while workers:
        workers.pop().wait(deadline - time.monotonic())
