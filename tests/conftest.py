import os

import jax
import pytest
from hypothesis import settings

from tailbound.hardware.program import FOR_A_CPU
from tailbound.runs import loop

# Pytest's workers already fill the cores. JAX reads these at its first use, and the processes
# that tests start inherit them.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Most of a quick test is compiling, so only long runs get optimised code."""
    level = int(config.option.markexpr != "not slow")
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level={level}")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Tests share compiled programs with each other, and never touch the user's cache."""
    folder = str(tmp_path_factory.mktemp("jax-cache"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", folder)
        yield


@pytest.fixture(scope="module", autouse=True)
def quickest_default(request):
    """Tests that name no method get tail-ppo, which compiles sooner and learns in less time.

    A module that sets `REAL_DEFAULT` gets the method that users would, as do all child processes.
    """
    with pytest.MonkeyPatch.context() as patch:
        if not hasattr(request.module, "REAL_DEFAULT"):
            patch.setattr("tailbound.learn.defaults.steps_are_few", lambda *_: False)
        yield


@pytest.fixture(scope="session", autouse=True)
def optimised_long_runs():
    """Optimised code takes a third longer to compile, and runs ten times as fast."""
    plain = loop.run

    def run(job, *rest):
        steps, updates = job.step_count.training, getattr(job.method, "updates", 0)
        with pytest.MonkeyPatch.context() as patch:
            if steps >= 9_000 or updates >= 500:
                patch.setitem(FOR_A_CPU, "xla_backend_optimization_level", 1)
            return plain(job, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "run", run)
        yield
