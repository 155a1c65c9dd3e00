"""Compiled functions that Ctrl-C does not have to wait for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tailbound.hardware.devices import on_cpu
from tailbound.hardware.precision import single_precision

FOR_A_CPU = {
    "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256, even where there is more
    "xla_cpu_multi_thread_eigen": False,  # our products are too small to repay a second thread
}
FOR_A_GPU = {"xla_gpu_autotune_level": 0}  # or the clock would choose how sums are rounded
RUN_ONCE = {"xla_backend_optimization_level": 0}  # optimising would take longer than it saves


class Program:
    """`jax.jit` for arguments of one shape, compiled and run on a thread of its own.

    Python handles signals only on the main thread, and only between calls into XLA, which can
    each take many seconds. Given `lanes` it runs in both, and takes and gives ordinary arrays.
    If it `consumes` its first argument, that is changed in place, and cannot be used again.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        options: dict[str, Any] | None = None,
        lanes: Mesh | None = None,
        consumes: bool = False,
    ) -> None:
        options = options or (FOR_A_CPU if on_cpu() else FOR_A_GPU)
        jit = partial(jax.jit, compiler_options=options, donate_argnums=(0,) * consumes)
        self._copies = lanes and _Copies(lanes)
        if self._copies:
            whole = self._copies.sharding
            function = jax.shard_map(
                function, mesh=lanes, in_specs=whole.spec, out_specs=whole.spec, check_vma=False
            )
            jit = partial(jit, in_shardings=whole)
        self._jitted, self._thread = jit(function), ThreadPoolExecutor(1)
        self._compiled: Future[Any] | None = None

    @single_precision()
    def prepare(self, *arguments: Any) -> Future[Any]:
        """Start compiling, and return at once. Shapes will do for arguments."""
        if self._compiled is None:
            # A GPU's default keeps three digits, so it would judge another policy than a CPU runs.
            with jax.default_matmul_precision("float32"):
                lowered = self._jitted.lower(*self._placed(arguments))
            self._compiled = self._thread.submit(single_precision()(lowered.compile))
        return self._compiled

    @single_precision()
    def shapes(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    def __call__(self, *arguments: Any) -> Any:
        return self.start(*arguments)()

    @single_precision()
    def start(self, *arguments: Any) -> Callable[[], Any]:
        """Set it running. It gives a function that waits for the results."""
        compiled, placed = self.prepare(*arguments).result(), self._placed(arguments)
        running, copies = self._thread.submit(_run, compiled, placed), self._copies
        return (lambda: copies.ordinary(running.result())) if copies else running.result

    def _placed(self, arguments: Any) -> Any:
        return jax.tree.map(self._copies.in_both, arguments) if self._copies else arguments


def _run(compiled: Callable[..., Any], arguments: Any) -> Any:
    """This thread has the user's global precision, which a callback of their environment needs."""
    if jax.enable_x64.value:
        with single_precision():
            arguments = jax.device_put(arguments)
    return jax.block_until_ready(compiled(*arguments))


class _Copies:
    """Arrays on one device, and in both lanes. Most results come back as the next arguments."""

    def __init__(self, lanes: Mesh) -> None:
        self.sharding = NamedSharding(lanes, PartitionSpec())
        self._latest: dict[int, tuple[Any, Any]] = {}

    def in_both(self, leaf: Any) -> Any:
        if id(leaf) in self._latest:
            return self._latest[id(leaf)][1]
        return jax.device_put(leaf, self.sharding) if isinstance(leaf, jax.Array) else leaf

    def ordinary(self, results: Any) -> Any:
        both, structure = jax.tree.flatten(results)
        ones = [leaf.addressable_data(0) for leaf in both]
        self._latest = {id(one): (one, two) for one, two in zip(ones, both, strict=True)}
        return jax.tree.unflatten(structure, ones)
