"""Whatever an interrupted write leaves in the compile cache, the next process mends in silence."""

import os
import subprocess
import sys

SCRIPT = """
import errno, fcntl, pathlib, warnings
import jax, numpy as np
from jax._src import compilation_cache
from tailbound.runs import cache

cache.platformdirs.user_cache_path = lambda _: folder
folder = pathlib.Path("cache").absolute()
cache.use_disk_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
warnings.simplefilter("error")
warnings.filterwarnings("ignore", "flock not supported")
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))

def hits(factor):
    jax.clear_caches()
    events.clear()
    assert float(jax.jit(lambda x: factor * x)(np.float32(1))) == factor
    return sum(name.endswith("cache_hits") for name in events)

assert (hits(2), hits(2)) == (0, 1)
(entry,) = folder.glob("*-cache")
whole = entry.read_bytes()
for name, left in {"cut": whole[:-9], "empty": b"", "zeros": bytes(len(whole))}.items():
    entry.write_bytes(left)
    print(name, hits(2), hits(2))
for used in folder.glob("*-atime"):
    used.unlink()
print("untimed", hits(3), hits(3))

def unsupported(*_):
    raise OSError(errno.ENOSYS, "no flock")

fcntl.flock = unsupported
(folder / ".lockfile").write_text("1\\nanother-machine\\n")
compilation_cache._cache.lock_timeout_secs = 0.1
print("locked", hits(4), hits(4))
"""


def test_a_spoilt_cache_costs_one_compilation_and_no_warning(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, "-c", SCRIPT]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    faults = ("cut", "empty", "zeros", "untimed", "locked")
    assert printed.splitlines() == [f"{fault} 0 1" for fault in faults]
