"""A policy's structure as JSON, from which it is rebuilt without running any saved code."""

from dataclasses import asdict, replace
from typing import Any

import jax
import jax.numpy as jnp

from tailbound.envs.actions import Actions
from tailbound.envs.observations import Observations
from tailbound.errors import InputError
from tailbound.policy.backward import CLASSES
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Budget, HeadStart, Memory, Nothing, QuantileLevel
from tailbound.policy.origin import Histories, Origin, PlayedTask
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Priced
from tailbound.policy.senses import Senses
from tailbound.risk.grammar import parse, parse_goal
from tailbound.risk.history import History


def describe(policy: Policy) -> dict[str, Any]:
    return {
        "observations": policy.observations.layout,
        "mask": policy.observations.mask,
        "senses": policy.senses,
        "actions": asdict(policy.actions),
        "repeat": policy.repeat,
        "hidden": policy.network.widths,
        "squashed": policy.squashed,
        "curves": bool(policy.network.curves),
        "memory": _describe_memory(policy.memory),
        "origin": asdict(policy.origin),
    }


def skeleton(description: dict[str, Any]) -> Policy:
    """The described policy, with shapes where its arrays go."""
    observations = Observations(description["observations"], description.get("mask", 0))
    actions = Actions(**_with_tuples(description["actions"]))
    hidden, squashed = tuple(description["hidden"]), description.get("squashed", False)

    def build() -> Policy:
        memory = _build_memory(
            description["memory"], observations.size + distribution_for(actions).size
        )
        policy = Policy.init(
            observations,
            actions,
            description["repeat"],
            memory,
            hidden,
            jax.random.key(0),
            squashed,
            Senses.from_json(description.get("senses", Senses())),
        )
        return policy.with_curves() if description.get("curves") else policy

    return replace(jax.eval_shape(build), origin=_origin(description["origin"]))


def can_be_saved(memory: Memory) -> bool:
    """Whether it would come back as it is."""
    try:
        rebuilt = jax.eval_shape(lambda: _build_memory(_describe_memory(memory), 1))
    except InputError, ValueError:
        return False
    return jax.tree.structure(rebuilt) == jax.tree.structure(memory)


def _describe_memory(memory: Memory) -> list[Any]:
    match memory:
        case Nothing():
            return ["nothing"]
        case Budget():
            kind = "head-start" if isinstance(memory, HeadStart) else "budget"
            return [kind, [str(constraint) for constraint in memory.constraints], memory.horizon]
        case Priced():
            return [
                "priced",
                [str(constraint) for constraint in memory.constraints],
                memory.horizon,
            ]
        case QuantileLevel():
            critic = memory.critic
            return ["quantile-level", str(memory.constraint), critic.name, critic.network.widths]


def _build_memory(description: list[Any], pair_size: int) -> Memory:
    match description:
        case ["nothing"]:
            return Nothing()
        case ["budget", constraints, horizon]:
            return Budget(tuple(map(parse_goal, constraints)), horizon)
        case ["head-start", constraints, horizon]:
            return HeadStart(tuple(map(parse, constraints)), horizon, jnp.zeros(len(constraints)))
        case ["priced", constraints, horizon]:
            return Priced.init(tuple(map(parse_goal, constraints)), horizon)
        case ["quantile-level", constraint, name, hidden]:
            critic = CLASSES[name].init(pair_size, hidden, jax.random.key(0))
            return QuantileLevel(parse(constraint), critic, jnp.ones(()))
        case _:
            raise ValueError(f"unknown memory {description}")


def _origin(fields: dict[str, Any]) -> Origin:
    if "task" not in fields:  # files of 0.5.0 and before hold the task's fields in the origin
        fields = dict(fields, scrambled_seeds=False)
        fields["task"] = {k: fields.pop(k) for k in ("env", "env_kwargs", "own_env", "horizon")}
    parts: dict[str, Any] = {k: _task(fields[k]) for k in ("task", "held_out") if fields.get(k)}
    parts["histories"] = _histories(fields["histories"])
    return Origin(**_with_tuples(fields) | parts)


def _task(fields: dict[str, Any]) -> PlayedTask:
    return replace(PlayedTask(**fields), record=_histories(fields.get("record", [])))


def _histories(pairs: list[Any]) -> Histories:
    return tuple((name, History(**history)) for name, history in pairs)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }
