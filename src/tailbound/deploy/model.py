"""A policy as one ONNX model. `docs/deploying.md` gives the contract."""

import json
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from onnx import ModelProto, TensorProto, helper

from tailbound.deploy.translate import OnnxGraph, translate
from tailbound.envs.host.dialects import MASK
from tailbound.policy.description import describe
from tailbound.policy.policy import Policy
from tailbound.runs.files import FORMAT_2

OPSET = 17  # pinned: onnxruntime refuses the newest, which `onnx` would otherwise stamp


def build_model(policy: Policy) -> ModelProto:
    interface, actions = policy.interface, policy.actions
    # No input may be empty, so a policy that follows nothing takes the reward and ignores it.
    signals = interface.signals or ("return",)
    mask = interface.observations.mask
    widths = {
        "observation": interface.observations.size - mask,
        "signals": len(signals),
        "memory": interface.memory_size,
        "noise": interface.noise_size,
    } | ({MASK: mask} if mask else {})

    def step(observation: Any, signals: Any, memory: Any, noise: Any, *mask: Any) -> Any:
        return policy.step(memory, jnp.concatenate([observation, *mask]), signals, noise)

    graph = OnnxGraph("observation")
    traced = jax.make_jaxpr(step)(*(np.zeros(width, np.float32) for width in widths.values()))
    action, memory = translate(graph, traced, list(widths))
    graph.cast(action, np.int64 if actions.integer else np.float32, output="action")
    graph.add("Identity", memory, output="next_memory")

    def tensor(name: str, width: int, integer: bool = False) -> Any:
        kind = TensorProto.INT64 if integer else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, kind, ["batch", width])

    inputs = [tensor(name, width) for name, width in widths.items()]
    outputs = [
        tensor("action", actions.size, actions.integer),
        tensor("next_memory", widths["memory"]),
    ]
    used = {name for node in graph.nodes for name in node.input}  # a runtime warns of the others
    constants = [constant for constant in graph.constants if constant.name in used]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="tailbound",
        producer_version=version("tailbound"),
    )
    metadata = {
        "signals": signals,
        "action_shape": actions.shape,
        "constraints": policy.origin.constraints,
        "tailbound": {"format": FORMAT_2, "policy": describe(policy)},
    }
    if actions.nesting:
        metadata["action_parts"] = [
            {"path": p.path, "start": p.entries.start, "shape": p.shape, "dtype": p.dtype}
            for p in actions.parts
        ]
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model
