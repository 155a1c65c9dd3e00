"""Compiled functions that Ctrl-C does not have to wait for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tailbound.hardware.devices import on_cpu

FOR_A_CPU = {"xla_cpu_prefer_vector_width": 512}  # XLA stops at 256, even where there is more
FOR_A_GPU = {
    # Timing rival kernels would let the clock choose how sums are rounded.
    "xla_gpu_autotune_level": 0,
    # Launch loops as CUDA graphs. Our kernels are so small that launching is most of their time.
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_graph_min_graph_size": 1,
}
RUN_ONCE = {"xla_backend_optimization_level": 0}  # optimising would take longer than it saves


class Program:
    """`jax.jit` for arguments of one shape, compiled and run on a thread of its own.

    Python handles signals only on the main thread, and only between calls into XLA, which can
    each take many seconds. Given `lanes` it runs in both, and takes and gives ordinary arrays.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        options: dict[str, Any] | None = None,
        lanes: Mesh | None = None,
    ) -> None:
        self._lanes, whole = lanes, PartitionSpec()
        if lanes:
            function = jax.shard_map(
                function, mesh=lanes, in_specs=whole, out_specs=whole, check_vma=False
            )
        options = options or (FOR_A_CPU if on_cpu() else FOR_A_GPU)
        self._jitted = jax.jit(function, compiler_options=options)
        self._thread = ThreadPoolExecutor(1)
        self._compiled: Future[Any] | None = None

    def prepare(self, *arguments: Any) -> Future[Any]:
        """Start compiling, and return at once. Outside lanes, shapes will do for arguments."""
        if self._compiled is None:
            # A GPU's default keeps three digits, so it would judge another policy than a CPU runs.
            with jax.default_matmul_precision("float32"):
                lowered = self._jitted.lower(*self._spread(arguments))
            self._compiled = self._thread.submit(lowered.compile)
        return self._compiled

    def shapes(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    def __call__(self, *arguments: Any) -> Any:
        compiled, spread = self.prepare(*arguments).result(), self._spread(arguments)
        results = self._thread.submit(lambda: jax.block_until_ready(compiled(*spread))).result()
        return jax.tree.map(lambda x: x.addressable_data(0), results) if self._lanes else results

    def _spread(self, arguments: Any) -> Any:
        if not self._lanes:
            return arguments
        return jax.device_put(arguments, NamedSharding(self._lanes, PartitionSpec()))
