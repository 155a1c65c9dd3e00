"""A child process that steps a `SyncVecEnv` for its parent. Both ends are here."""

import os
import pickle
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from tailbound.children import Child
from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.copies import sample_of
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.hardware.precision import user_wants_64_bits
from tailbound.pipes import Pipe
from tailbound.user_file import import_file

HUGE_PAGES = "glibc.malloc.hugetlb=1"
"""With this, Linux gives large blocks of memory in pages of 2 MB. A simulator that builds its model
anew at each reset can otherwise spend a third of that time on being handed small ones."""


class Worker(Child):
    """`send` returns at once, so that several can work while their answers are awaited."""

    def __init__(
        self, main: Callable[[Pipe], None] | None = None, python: str | None = None
    ) -> None:
        # A script may have set the precision, which a fresh interpreter would not know.
        precision = {} if python else {"JAX_ENABLE_X64": str(user_wants_64_bits())}
        pages = {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", HUGE_PAGES)}
        super().__init__(main or _serve, precision | pages, python)

    def answer(self) -> Any:
        while True:
            with WATCHDOG:
                message = self.receive()
            if not isinstance(message, mujoco_warnings.Warned):
                return message
            mujoco_warnings.show(message.text)

    def stop(self) -> None:
        super().stop()
        self._pipe.incoming.close()  # or it could wait for ever to send an answer

    def cause_of_death(self, status: int) -> str:
        return (
            f"A worker process died with status {status} while it stepped the environment. "
            "To see why, step it in this process: workers=1, or --workers 1."
        )


def _serve(pipe: Pipe) -> None:
    """The first answer is a sample, by which the parent sees that this is the same environment.

    Each later message calls a method of the vector env.
    """
    mujoco_warnings.watch(pipe.send)
    WATCHDOG.enabled = False  # the parent watches, and says it once
    with ExitStack() as stack, pipe.passing_errors():
        file, pickled_config, actions = pipe.receive()
        if file:
            import_file(file)
        config = pickle.loads(pickled_config)
        with closing(HostEnv(config._replace(limited=()))) as env:
            sample = sample_of(env, actions)
        vec_env = stack.enter_context(closing(SyncVecEnv(config, 0)))
        pipe.send(sample)
        pipe.serve(vec_env)
