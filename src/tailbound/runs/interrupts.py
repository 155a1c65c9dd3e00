"""Signals, turned into exceptions that let a run save itself and close its workers."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Terminated(KeyboardInterrupt):
    pass


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """SIGTERM ends the process only once the body has been left, and no Ctrl-C is lost.

    A handler that the user has installed is left alone, and all is put back afterwards.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ours, report = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, sys.unraisablehook

    def terminate(*_: object) -> None:
        raise Terminated

    def send_again(lost: Any) -> None:
        # Python drops an exception that lands in a garbage collector's callback, and JAX has one.
        if isinstance(lost.exc_value, KeyboardInterrupt):
            number = signal.SIGTERM if lost.exc_type is Terminated else signal.SIGINT
            threading.Timer(0.05, _thread.interrupt_main, [number]).start()
        else:
            report(lost)

    sys.unraisablehook = send_again
    if ours:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        sys.unraisablehook = report
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
