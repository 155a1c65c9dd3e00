"""What a run of tail-sac takes from the checkpoint of `init`, beside its policy."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tailbound.algos.tail_sac import TailSacState
from tailbound.judge.tasks import surely_is
from tailbound.policy.origin import PlayedTask
from tailbound.policy.priced import Priced
from tailbound.risk.constraint import totals_of
from tailbound.runs.files import named_leaves, read_tree
from tailbound.runs.folder import CHECKPOINT
from tailbound.runs.job import Job
from tailbound.runs.saved import load_config

CRITIC = "state.learner.critic."


def bequeathed(job: Job, state: TailSacState) -> TailSacState:
    """The critic, if it has the same streams and shape; and on the same task, the replay too."""
    init, parent, problem = job.spec.init, job.envs.parent, job.problem
    folder = Path(init) if isinstance(init, str | PathLike) else getattr(init, "path", None)
    if not (
        parent and isinstance(parent.memory, Priced) and folder and (folder / CHECKPOINT).is_file()
    ):
        return state
    if totals_of(parent.memory.constraints) != problem.totals or parent.repeat != problem.repeat:
        return state
    arrays = read_tree(folder / CHECKPOINT)[0]

    def saved(name: str, like: object) -> list[np.ndarray]:
        return [arrays[f"state.{name}.{leaf}"] for leaf, _ in named_leaves(like)]

    def restored(name: str, like: object) -> Any:
        return jax.tree.unflatten(jax.tree.structure(like), saved(name, like))

    shapes = {name: np.shape(leaf) for name, leaf in named_leaves(state.learner.critic)}
    theirs = {k.removeprefix(CRITIC): x.shape for k, x in arrays.items() if k.startswith(CRITIC)}
    if parent.memory.totals == state.policy.memory.totals and shapes == theirs:
        critic = restored("learner.critic", state.learner.critic)
        scales = restored("scales", state.scales)._replace(sums=state.scales.sums)
        learner = state.learner._replace(critic=critic, target=critic)
        state = state._replace(learner=learner, scales=scales)
    if surely_is(_task(load_config(folder), parent.origin.task), job.env_info):
        state = state._replace(replay=state.replay.refilled(restored("replay", state.replay)))
    return jax.device_put(state)


def _task(config: dict[str, Any], own: PlayedTask) -> PlayedTask:
    """An unfinished run's policy does not yet say where it was trained."""
    kwargs = json.dumps(config["env_kwargs"])
    ranges = json.dumps(config.get("randomise") or {})
    task = PlayedTask(config["env"], kwargs, horizon=config["horizon"], randomise=ranges)
    return own if own.env else task
