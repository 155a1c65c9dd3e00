"""How a policy's inputs are laid out: observation, mask, fading averages, and then its memory."""

import math
from typing import Any, NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from tailbound.envs.actions import Actions
from tailbound.envs.images import Image
from tailbound.envs.observations import Observations
from tailbound.policy.distributions import distribution_for
from tailbound.policy.encoder import Encoder
from tailbound.policy.fading import Fading


class Senses(NamedTuple):
    """What a policy makes of its observations, beyond taking each as a list of numbers."""

    history: int = 0
    """About how many steps it remembers."""
    images: tuple[Image, ...] = ()

    def fading(self, observations: Observations, actions: Actions, repeat: int) -> Fading:
        sizes = observations.size - observations.mask, distribution_for(actions).size
        return Fading(math.ceil(self.history / repeat), *sizes)

    def encoders(
        self, observations: Observations, fading: Fading, key: PRNGKeyArray
    ) -> tuple[Encoder, ...]:
        each = fading.observed + fading.sampled
        offsets = [0, *(observations.size + rate * each for rate in range(len(fading.rates)))]
        return tuple(
            Encoder.init(image, tuple(image.start + x for x in offsets), jax.random.fold_in(key, i))
            for i, image in enumerate(self.images)
        )

    @classmethod
    def from_json(cls, saved: Any) -> "Senses":
        return cls(saved[0], tuple(map(Image._make, saved[1])))
