"""Playing a policy that is not ours: a function, or anything with `episode(seed)`."""

from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from tailbound.envs.world import World
from tailbound.risk.totals import open_ledger, record
from tailbound.rollout.seeds import Seeds, noise_seed
from tailbound.rollout.segment import Played
from tailbound.rollout.tally import Tally
from tailbound.text import Say


def play_agent(world: World, agent: Any, episodes: int, seeds: Seeds, say: Say) -> Played:
    totals, tally = np.zeros((episodes, len(world.totals))), Tally(episodes, say)
    lowest, highest = np.zeros((2, len(world.signals)))
    with closing(world.host_env()) as env:
        for index, seed in enumerate(islice(seeds.resets(), episodes)):
            episode = agent.episode(noise_seed(seed)) if hasattr(agent, "episode") else None
            ledger, previous, ended = open_ledger(np, world.totals), (env.reset(seed),), False
            while not ended:
                env.require_finite(world.observations.flatten(previous[0]))
                step = env.step(agent(previous[0]) if episode is None else episode.act(*previous))
                previous, ended = (step.observation, step.info, step.reward), step.ended
                ledger = record(np, world.totals, ledger, np.array(step.signals))
                lowest, highest = np.fmin(lowest, step.signals), np.fmax(highest, step.signals)
            totals[index] = ledger.totals
            tally.add(1)
    return Played(totals, lowest, highest)
