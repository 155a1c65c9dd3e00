"""What an environment can tell a model-based method beside its steps."""

from typing import Protocol, runtime_checkable

from jaxtyping import Array, PRNGKeyArray


@runtime_checkable
class Geometry(Protocol):
    """Pure JAX functions on one flat observation, which must hold the whole state."""

    def sample_initial(self, key: PRNGKeyArray, /) -> Array: ...
    def sample_unsafe(self, key: PRNGKeyArray, like: Array, /) -> Array:
        """Whatever the unsafe set leaves free stays as in `like`."""
        ...

    def reward_of(self, observation: Array, action: Array, /) -> Array:
        """The reward of the step that `action` took to `observation`. It must be differentiable."""
        ...
