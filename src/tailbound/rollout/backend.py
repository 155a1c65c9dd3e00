"""All that is asked of an environment of any kind. The kind is chosen here, once."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from tailbound.envs.host.capped_vec_env import CappedVecEnv
from tailbound.envs.host.process_vec_env import open_vec_env
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.info import EnvInfo
from tailbound.policy.policy import Policy
from tailbound.rollout.compiled_backend import CompiledBackend
from tailbound.rollout.host_backend import HostBackend
from tailbound.rollout.players import play_agent
from tailbound.rollout.rounds import RoundSpec, Trainer
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import Episodes, Samples
from tailbound.rollout.trajectory import Trajectory
from tailbound.text import Say


class Backend(Protocol):
    env_info: EnvInfo
    processes: int

    def start(self, policy: Policy, seeds: Seeds) -> Any:
        """The environments' state before training, as far as a checkpoint can hold it."""

    def trainer(self, spec: RoundSpec) -> Trainer: ...

    def play(self, agent: Any, episodes: int, seeds: Seeds) -> Episodes: ...

    def sample(self, agent: Any, episodes: int, seeds: Seeds) -> Samples:
        """`play` for a verdict, which must not take it on trust that episodes are independent."""
        ...

    def replay(
        self, policy: Policy, seeds: Seeds, indices: Sequence[int], as_judged: bool
    ) -> list[Trajectory]:
        """Those episodes in full. `as_judged` spends more to repeat a verdict's to the last bit."""
        ...


@contextmanager
def open_backend(
    env_info: EnvInfo,
    slots: int = 1,
    steps: int = 0,
    workers: int | None = None,
    say: Say = lambda _: None,
    batched: bool = True,
    cap: int | None = None,
) -> Iterator[Backend]:
    """`steps` decide whether workers pay. A policy that is not `batched` plays one episode."""
    if not batched:
        with closing(SyncVecEnv(env_info.host_config, 1)) as single:
            each = env_info.horizon * (env_info.factory.slots or 1)
            capped = single if cap is None else CappedVecEnv(single, cap, each)
            yield HostBackend(env_info, capped, say, play_agent)
    elif env := env_info.factory.compiled:
        yield CompiledBackend(env_info, env, slots)
    else:
        with open_vec_env(env_info, slots, steps, workers, say) as vec_env:
            yield HostBackend(env_info, vec_env if cap is None else CappedVecEnv(vec_env, cap), say)
