"""JAX's disk cache of compiled programs, for processes that are wholly ours."""

import jax
import platformdirs

CACHE_BYTES = 2**29


def use_disk_cache() -> None:
    """Per user, because JAX runs what it finds there. JAX_COMPILATION_CACHE_DIR moves it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update(
            "jax_compilation_cache_dir", str(platformdirs.user_cache_path("tailbound"))
        )
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
