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

from tailbound.envs.foreign.vec_env import ForeignVecEnv, ThreadWorker
from tailbound.envs.host.scripts import Script
from tailbound.envs.host.trial import same
from tailbound.envs.host.vec_env import Stepped, SyncVecEnv, VecEnv
from tailbound.envs.host.worker import Worker
from tailbound.envs.info import EnvInfo
from tailbound.text import Say

SECONDS_IN_A_SHARE = 0.0005
"""A process needs this much to do between two messages, or the messages cost what it saves."""
SECONDS_WORTH_STARTING = 10
SECONDS_TO_CLOSE, SECONDS_TO_CLOSE_IF_INTERRUPTED = 30, 1
AnyWorker = Worker | ThreadWorker


class ProcessVecEnv(VecEnv):
    """Slot i lives in process i modulo their number, of which this one is the first."""

    def __init__(self, local: SyncVecEnv, workers: Sequence[AnyWorker]) -> None:
        self.size, self.processes = local.size, len(workers) + 1
        self._local, self._workers = local, workers

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        answers, order = self._spread("reset", slots, np.asarray(seeds))
        return np.concatenate(answers)[order]

    def step(self, slots: Sequence[int], actions: NDArray, repeat: int) -> Stepped:
        answers, order = self._spread("step", slots, actions, repeat)
        return Stepped._make(np.concatenate(parts)[order] for parts in zip(*answers, strict=True))

    def close(self) -> None:
        self._everywhere("close", [()] * self.processes)

    def renew(self, seed: int | None = None) -> None:
        self._local.renew(seed)

    def age(self) -> None:
        self._local.age()

    def reproduces(self, scripts: Sequence[Script], repeat: int, anew: bool, reseed: bool) -> bool:
        same = self._everywhere("reproduces", [([one], repeat, anew, reseed) for one in scripts])
        self.seconds_to_make = self._local.seconds_to_make
        return all(same)

    def _everywhere(self, method: str, arguments: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        """Call it in each process that has arguments. The workers run while this one does."""
        own, *others = arguments
        busy = [pair for pair in zip(self._workers, others, strict=False) if pair[1] is not None]
        for worker, theirs in busy:
            worker.send((method, theirs))
        answers = [] if own is None else [getattr(self._local, method)(*own)]
        return answers + [worker.answer() for worker, _ in busy]

    def _spread(self, method: str, slots: Sequence[int], rows: NDArray, *rest: Any) -> Any:
        """The answers of the processes, and the order that puts their rows back as in `slots`."""
        numbers = np.asarray(slots)
        shares = [np.flatnonzero(numbers % self.processes == i) for i in range(self.processes)]
        arguments = [(numbers[s].tolist(), rows[s], *rest) if len(s) else None for s in shares]
        return self._everywhere(method, arguments), np.concatenate(shares).argsort()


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
) -> Iterator[VecEnv]:
    """Size it for about `steps` steps. However it is left, no environment or process stays open."""
    if make := env_info.factory.make_vector:
        with closing(make(env_info.host_config, slots)) as vec_env:
            yield vec_env
        return
    wanted = processes or processes_for(env_info.seconds_per_step, slots, steps, loky.cpu_count())
    wanted = min(wanted, slots)
    workers: list[AnyWorker] = []
    try:
        if wanted > 1:
            if obstacle := _start_workers(env_info, workers, wanted - 1, vouched=bool(processes)):
                _stop_workers(workers)
                say(f"stepping in one process, as {obstacle}")
            else:
                say(f"stepping {slots} copies in {wanted} processes")
        kind = ForeignVecEnv if env_info.factory.python else SyncVecEnv
        with closing(kind(env_info.host_config, slots)) as local:
            yield ProcessVecEnv(local, workers) if workers else local
    finally:
        _stop_workers(workers)


def _start_workers(
    env_info: EnvInfo, workers: list[AnyWorker], count: int, vouched: bool
) -> str | None:
    """Add to `workers`, or say what stands in the way.

    A worker lacks whatever the user's script has changed in a module, so it must show that its
    copy is the same as ours. Otherwise the verdict would be on another environment.
    """
    name, copies, python = env_info.name, env_info.copies, env_info.factory.python
    vouched = vouched or bool(python)  # no script has run in another Python
    if not copies.kind.trains_side_by_side:
        return f"{name} {copies.kind.value}."
    if copies.sample is None and not vouched:
        return (
            f"{name} {copies.kind.value}, and so we cannot confirm that another process makes "
            "the same environment. If it does, give workers=N, or --workers N."
        )
    try:
        workers.extend(_launched(env_info, count))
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


def _launched(env_info: EnvInfo, count: int) -> Iterator[AnyWorker]:
    config, actions, factory = env_info.host_config, env_info.actions, env_info.factory
    if factory.python:
        yield from (ThreadWorker(factory.python, config, actions) for _ in range(count))
        return
    message, started = (factory.file, cloudpickle.dumps(config), actions), list[Worker]()
    for _ in range(count):
        started.append(Worker())
        yield started[-1]
    for worker in started:  # only now, since a long message waits until its worker has started
        worker.send(message)


def _stop_workers(workers: list[AnyWorker]) -> None:
    for worker in workers:
        worker.stop()
    interrupted = isinstance(sys.exception(), KeyboardInterrupt)
    deadline = time.monotonic() + (
        SECONDS_TO_CLOSE_IF_INTERRUPTED if interrupted else SECONDS_TO_CLOSE
    )
    while workers:
        workers.pop().wait(deadline - time.monotonic())
