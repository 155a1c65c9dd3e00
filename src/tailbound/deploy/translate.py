"""A JAX function of one instance, translated from its jaxpr into ONNX nodes on a batch.

Every tensor gains a leading axis: the batch, or 1 for what does not depend on the inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal
from onnx import NodeProto, TensorProto, helper, numpy_helper

ELEMENTWISE = {
    "abs": "Abs", "acos": "Acos", "add": "Add", "div": "Div", "eq": "Equal", "erf": "Erf",
    "exp": "Exp", "gt": "Greater", "log": "Log", "lt": "Less",
    "logistic": "Sigmoid", "max": "Max", "min": "Min",
    "mul": "Mul", "neg": "Neg", "round": "Round", "sub": "Sub", "tanh": "Tanh",
}  # fmt: skip
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


class OnnxGraph:
    """Nodes under construction. A tensor is known by its name."""

    def __init__(self, batched: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._batch = self.add("Shape", batched, start=0, end=1)

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        # Without names, onnxruntime 1.20 gives two of its fused nodes one name, and refuses them.
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.add("Reshape", x, self.constant([0, *shape]))  # 0 keeps the leading axis

    def slice(self, x: str, starts: Sequence[int], ends: Sequence[int]) -> str:
        axes = np.arange(len(starts)) + 1
        return self.add("Slice", x, self.constant(starts), self.constant(ends), self.constant(axes))

    def concatenate(self, parts: Sequence[str], rank: int, axis: int) -> str:
        shape = self.add("Concat", self._batch, self.constant([1] * rank), axis=0)
        return self.add("Concat", *(self.add("Expand", x, shape) for x in parts), axis=axis + 1)

    def cast(self, x: str, dtype: Any, output: str | None = None) -> str:
        return self.add(
            "Cast", x, output=output, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )


def translate(graph: OnnxGraph, jaxpr: Jaxpr, inputs: Sequence[str]) -> list[str]:
    """Add what the jaxpr's outputs need to `graph`, and give the outputs' names."""
    names: dict[Any, str] = dict(zip(jaxpr.invars, inputs, strict=True))
    constants = dict(zip(jaxpr.constvars, jaxpr.consts, strict=True))
    makers = {variable: equation for equation in jaxpr.eqns for variable in equation.outvars}

    def name_of(atom: Any) -> str:
        if isinstance(atom, Literal) or atom in constants:
            value, aval = (atom.val if isinstance(atom, Literal) else constants[atom]), _aval(atom)
            return graph.constant(np.reshape(np.asarray(value), (1, *aval.shape)), aval.dtype)
        if atom not in names:
            equation = makers[atom]
            made = _apply(graph, equation, [name_of(operand) for operand in equation.invars])
            names.update(zip(equation.outvars, made, strict=True))
        return names[atom]

    return [name_of(variable) for variable in jaxpr.outvars]


def _apply(graph: OnnxGraph, equation: JaxprEqn, xs: list[str]) -> list[str]:
    primitive, parameters = equation.primitive.name, equation.params
    if parameters.get("name") == "_take":  # of constant entries, along one axis
        axis = next(e for e in parameters["jaxpr"].eqns if e.primitive.name == "gather")
        axis = axis.params["dimension_numbers"].start_index_map[0]
        entries = graph.add("Reshape", xs[1], graph.constant(_aval(equation.invars[1]).shape))
        return [graph.add("Gather", xs[0], entries, axis=axis + 1)]
    if primitive in CALLS:
        return translate(graph, parameters[CALLS[primitive]], xs)
    if primitive == "split":  # of a vector
        ends = np.cumsum(parameters["sizes"]).tolist()
        return [
            graph.slice(xs[0], [start], [end]) for start, end in zip([0, *ends], ends, strict=False)
        ]
    shape = _aval(equation.outvars[0]).shape
    shapes = [_aval(operand).shape for operand in equation.invars]
    if primitive in SHAPING:
        return [SHAPING[primitive](graph, xs, shapes, shape, parameters)]
    # JAX lets a scalar meet any rank. With a batch axis in front, it has to be raised to it.
    xs = [
        x if len(s) == len(shape) else graph.reshape(x, [1] * len(shape))
        for x, s in zip(xs, shapes, strict=True)
    ]
    match primitive:
        case "ne":
            return [graph.add("Not", graph.add("Equal", *xs))]
        case "rsqrt":
            return [graph.add("Reciprocal", graph.add("Sqrt", *xs))]
        case "rem":
            return [graph.add("Mod", *xs, fmod=1)]
        case "select_n":
            return [graph.add("Where", xs[0], xs[2], xs[1])]
        case "convert_element_type":
            return [graph.cast(xs[0], parameters["new_dtype"])]
        case "log1p":
            return [graph.add("Log", graph.add("Add", xs[0], graph.constant(1, np.float32)))]
        case _ if primitive in ELEMENTWISE:
            return [graph.add(ELEMENTWISE[primitive], *xs)]
        case _:
            raise NotImplementedError(f"The ONNX export has no rule for JAX's {primitive!r}.")


def _aval(atom: Any) -> Any:
    return atom.aval


Shape = tuple[int, ...]
Rule = Callable[[OnnxGraph, list[str], list[Shape], Shape, dict[str, Any]], str]


def _broadcast(graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any) -> str:
    sizes = dict(zip(p["broadcast_dimensions"], shapes[0], strict=True))
    aligned = graph.reshape(xs[0], [sizes.get(axis, 1) for axis in range(len(shape))])
    return graph.add("Expand", aligned, graph.constant([1, *shape]))


def _stack(graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any) -> str:
    single = [1 if axis == p["axis"] else size for axis, size in enumerate(shape)]
    return graph.concatenate([graph.reshape(x, single) for x in xs], len(shape), p["axis"])


def _concatenate(graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any) -> str:
    parts = [x for x, part in zip(xs, shapes, strict=True) if 0 not in part]
    return graph.concatenate(parts, len(shape), p["dimension"])


def _argmax(graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any) -> str:
    return graph.cast(
        graph.add("ArgMax", xs[0], axis=p["axes"][0] + 1, keepdims=0), p["index_dtype"]
    )


def _sum(graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any) -> str:
    return graph.add("ReduceSum", xs[0], graph.constant(np.add(p["axes"], 1)), keepdims=0)


def _times_weights(
    graph: OnnxGraph, xs: list[str], shapes: list[Shape], shape: Shape, p: Any
) -> str:
    """A vector times a constant matrix, or one matrix times another: a policy takes no other."""
    if len(shapes[0]) == 2:
        return graph.add("MatMul", *xs)
    return graph.add("MatMul", xs[0], graph.add("Reshape", xs[1], graph.constant(shapes[1])))


SHAPING: dict[str, Rule] = {
    "argmax": _argmax,
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "dot_general": _times_weights,
    "reduce_sum": _sum,
    "reshape": lambda graph, xs, _, shape, p: graph.reshape(xs[0], shape),
    "slice": lambda graph, xs, _, shape, p: graph.slice(
        xs[0], p["start_indices"], p["limit_indices"]
    ),
    "squeeze": lambda graph, xs, _, shape, p: graph.reshape(xs[0], shape),
    "stack": _stack,
}
