"""Runs on this machine: a pool of workers, each of which starts a fresh process for each run."""

import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import loky

from tailbound.children import Died
from tailbound.sizes import usable_memory
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Order, Outcome, execute
from tailbound.sweeps.process import Process

BYTES_FOR_A_RUN = 1.5e9


def usual_workers(orders: Sequence[Order]) -> int:
    """As many as the cores and the memory allow."""
    cores = loky.cpu_count() // max(order.cores for order in orders)
    return max(1, min(cores, int(usable_memory(free=True) / BYTES_FOR_A_RUN)))


def launch(orders: Sequence[Order], workers: int | None) -> Generator[Outcome]:
    running, lock, stopping = set[Process](), threading.Lock(), threading.Event()

    def attempt(index: int) -> Outcome:
        with lock:
            if stopping.is_set():
                return index, None
            running.add(process := Process(_executed, orders[index], environment=RUN_ENVIRONMENT))
        try:
            (error,) = process
        except Died as death:
            error = str(death)
        with lock:
            running.remove(process)
        return index, error

    with ThreadPoolExecutor(workers or usual_workers(orders)) as pool:
        try:
            for done in as_completed([pool.submit(attempt, i) for i in range(len(orders))]):
                yield done.result()
        finally:
            with lock:
                stopping.set()
                for process in running:
                    process.stop()


def _executed(order: Order) -> Iterator[str | None]:
    yield execute(order)
