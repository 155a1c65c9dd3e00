"""A task's whole dynamics as arrays, from a tabular task or from Gymnasium's toy-text tables."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool, Float, Int

from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.env import HostEnv
from tailbound.envs.info import EnvInfo
from tailbound.envs.masks import mask_in
from tailbound.envs.tabular import Tabular
from tailbound.errors import InputError

MOST_TOY_TEXT_ENTRIES = 100_000
CHECKED_STEPS = 10_000


class Tables(NamedTuple):
    start: Float[np.ndarray, " states"]
    probability: Float[np.ndarray, "states actions outcomes"]
    successor: Int[np.ndarray, "states actions outcomes"]
    ends: Bool[np.ndarray, "states actions outcomes"]
    signals: Float[np.ndarray, "states actions outcomes signals"]
    """In the order of `EnvInfo.signals`; NaN where one is not reported."""
    legal: Bool[np.ndarray, "states actions"]

    def outcome(self, state: int, action: int, successor: int, signals: Any, columns: Any) -> Any:
        """Which outcome leads to `successor` with these values in these columns, or None."""
        listed = self.signals[state, action][:, columns]
        fits = (self.successor[state, action] == successor) & (self.probability[state, action] > 0)
        fits &= np.isclose(listed, signals, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        return int(fits.argmax()) if fits.any() else None


def require_tables(factory: EnvFactory) -> None:
    with closing(HostEnv(factory.host_config)) as env:
        table, start, compiled = env.simulator.get("P", "initial_state_distrib", "compiled")
    if not (isinstance(compiled, Tabular) or (table is not None and start is not None)):
        raise InputError(
            f"{factory.name} has no tables to solve. The solver takes a tabular task, "
            "tb.tabular(...), or a toy-text environment, with P and initial_state_distrib. "
            "For any other, use train."
        )


def tables_of(env_info: EnvInfo) -> Tables:
    if not env_info.truncates:
        raise InputError(f"{env_info.name} has no time limit. Give horizon=N, or --horizon N.")
    if isinstance(task := env_info.factory.compiled, Tabular):
        return _from_tabular(task, env_info)
    # These steps are not whole episodes, so it is the graph that asks for a reading in each.
    with closing(HostEnv(env_info.host_config._replace(limited=()))) as env:
        task = env.simulator.get("compiled")[0]
        tables = _from_tabular(task, env_info) if task else _from_toy_text(env, env_info.name)
        _require_faithful(tables, env, env_info)
    return tables


def _from_tabular(task: Tabular, env_info: EnvInfo) -> Tables:
    absent = np.full(task.cost.shape, np.nan)
    known = {"return": task.reward, "cost": task.cost}
    signals = np.stack([known.get(name, absent) for name in env_info.signals], axis=-1, dtype=float)
    ends, legal = task.terminal[task.successor], np.ones(task.cost.shape[:2], bool)
    return Tables(task.start, task.probability, task.successor, ends, signals, legal)


def _from_toy_text(env: HostEnv, name: str) -> Tables:
    """P holds no costs, and wrappers may add them or change rewards. So each of its entries is
    forced to happen once, and we read what comes out of the whole environment.
    """
    simulator, actions = env.simulator, env.facts.action_space
    table, start = simulator.get("P", "initial_state_distrib")
    if (env.facts.observation_space, actions) != (
        spaces.Discrete(len(table)),
        spaces.Discrete(len(table[0])),
    ):
        raise _unfaithful(name, "its observations or actions are not those of its table P")
    outcomes = max(len(table[s][a]) for s, a in np.ndindex(len(table), actions.n))
    shape = (len(table), int(actions.n), outcomes)
    if np.prod(shape) > MOST_TOY_TEXT_ENTRIES:
        raise InputError(
            f"The table of {name} has {np.prod(shape):,} entries, and the solver reads at most "
            f"{MOST_TOY_TEXT_ENTRIES:,}. Use a smaller task, or train."
        )
    empty = np.zeros(shape), np.zeros(shape, int), np.zeros(shape, bool)
    signals, legal = np.zeros((*shape, len(env.signals))), np.ones(shape[:2], bool)
    tables = Tables(np.array(start, float), *empty, signals, legal)
    try:
        for state, action in np.ndindex(shape[:2]):
            if action == 0:
                simulator.set("initial_state_distrib", 1.0 * (np.arange(shape[0]) == state))
                if env.observations.mask:
                    legal[state] = np.ravel(mask_in(env.reset(), env.info)) != 0
            entries: Any = table[state][action] if legal[state, action] else []
            for outcome, (probability, *rest) in enumerate(entries):
                simulator.set("P", {state: {action: [(1.0, *rest)]}})
                first, step = env.reset(), env.step(np.int64(action))
                if (first, step.observation) != (state, rest[0]):
                    raise _unfaithful(name, f"state {state} does not lead where P says")
                entry = state, action, outcome
                tables.probability[entry], tables.successor[entry] = probability, rest[0]
                tables.ends[entry], tables.signals[entry] = step.terminated, step.signals
    finally:
        simulator.set("P", table)
        simulator.set("initial_state_distrib", start)
    return tables


def _require_faithful(tables: Tables, env: HostEnv, env_info: EnvInfo) -> None:
    """Play at random, to catch a wrapper whose signals are random or depend on the past."""

    def number(observation: Any) -> int:
        return int(env_info.observations.flatten(observation).argmax())

    state = number(env.reset(seed=0))
    for draw in np.random.default_rng(0).random(CHECKED_STEPS):
        allowed = np.flatnonzero(tables.legal[state])
        step = env.step(action := allowed[int(draw * len(allowed))])
        successor = number(step.observation)
        outcome = tables.outcome(state, int(action), successor, step.signals, slice(None))
        last = env.steps == env_info.horizon
        if outcome is None or not (last or step.ended == tables.ends[state, action, outcome]):
            cause = f"action {action} in state {state} did something that its table does not list"
            raise _unfaithful(env_info.name, cause)
        state = number(env.reset()) if step.ended else successor


def _unfaithful(name: str, cause: str) -> InputError:
    return InputError(
        f"Cannot solve {name}: {cause}. Rewards, costs and ends may depend only on the state, the "
        "action and the next state. Put anything else into the states of tb.tabular(...), or train."
    )
