"""Reads a JAX function as a `Block`, by way of the StableHLO that JAX lowers it to for a CPU."""

import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.config import embedded_constants_max_bytes
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

from jaxregret.compiler import lapack, replacements
from jaxregret.compiler.program import Block, Operation, UnsupportedError, Value
from jaxregret.compiler.simplify import rounds_to_unroll, simplified

ANY_LANE = "jaxregret.any_lane"

_DTYPES = {
    "i1": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (32, 64)},
}
_STRUCTURES = {
    "dimension_numbers": stablehlo.GatherDimensionNumbers,
    "scatter_dimension_numbers": stablehlo.ScatterDimensionNumbers,
    "dot_dimension_numbers": stablehlo.DotDimensionNumbers,
}

stablehlo.register_stablehlo_passes()


def read(function: Callable[..., Any], arguments: Sequence[Value]) -> Block:
    """Trace a function on the arguments, and return it as a `Block` with a result for each leaf that it returns."""
    shapes = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in arguments]
    with embedded_constants_max_bytes(sys.maxsize):  # JAX would make further arguments of large constants
        lowered = jax.jit(function, keep_unused=True).trace(*shapes).lower(lowering_platforms=("cpu",))
    module: Any = lowered.compiler_ir("stablehlo")
    with module.context:
        # This spells out erf_inv, lgamma, top_k and the like in StableHLO's own operations.
        passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))").run(module.operation)
        functions = {each.name.value: each.regions[0].blocks[0] for each in module.body.operations if each.regions}
        return _read_block(functions["main"], list(arguments), {}, functions)


def _read_block(source: Any, arguments: list[Value], values: dict[Any, Value], functions: dict[str, Any]) -> Block:
    """Read one block. `values` maps each of MLIR's values in the same function to our `Value`."""
    values.update(zip(source.arguments, arguments, strict=True))
    *body, last = (each.operation for each in source.operations)
    operations: list[Operation] = []
    for each in body:
        name, inputs = each.name.removeprefix("stablehlo."), [values[operand] for operand in each.operands]
        if name in ("func.call", "composite", "custom_call", *replacements.OPERATIONS):
            inlined = _inline_call(each, inputs, functions)
            operations += inlined.operations
            outputs = inlined.results
        else:
            blocks = [region.blocks[0] for region in each.regions]
            blocks = [_read_block(block, _new_values(block.arguments), values, functions) for block in blocks]
            operation = Operation(name, inputs, _new_values(each.results), _attributes(each), blocks)
            if name == "constant":
                _read_constant(operation, each.attributes["value"])
            operations.append(operation)
            outputs = simplified(operation)
            if name == "while" and (rounds := rounds_to_unroll(operation)) is not None:
                outputs = inputs  # the unrolled rounds replace the loop, which is pruned later
                for _ in range(rounds):
                    inlined = _read_block(each.regions[1].blocks[0], outputs, values, functions)
                    operations += inlined.operations
                    outputs = inlined.results
        values.update(zip(each.results, outputs, strict=True))
    return Block(arguments, operations, [values[operand] for operand in last.operands])


def _inline_call(call: Any, inputs: list[Value], functions: dict[str, Any]) -> Block:
    attributes = call.attributes
    if call.name == "stablehlo.composite" and attributes["name"].value == ANY_LANE:
        vote = Operation("any_lane", inputs, _new_values(call.results), {}, [])
        return Block(inputs, [vote], vote.outputs)
    if operation := replacements.OPERATIONS.get(call.name.removeprefix("stablehlo.")):
        return _read_replacement(functools.partial(operation, **_attributes(call)), inputs)
    if call.name != "stablehlo.custom_call":
        callee = attributes["callee" if call.name == "func.call" else "decomposition"]
        return _read_block(functions[callee.value], inputs, {}, functions)
    options = attributes["mhlo.backend_config"] if "mhlo.backend_config" in attributes else []  # noqa: SIM401
    letters = {each.name: chr(each.attr.value) for each in options if each.name in lapack.OPTIONS}
    return _read_replacement(replacements.of_call(attributes["call_target_name"].value, letters), inputs)


def _read_replacement(replacement: Callable[..., Any], inputs: list[Value]) -> Block:
    # JAX computes some 32-bit functions with 64 bits, whatever the user's setting.
    with jax.enable_x64(any(value.dtype.itemsize == 8 for value in inputs)):
        return read(replacement, inputs)


def _new_values(sources: Any) -> list[Value]:
    def value(source: Any) -> Value:
        element = str(getattr(source.type, "element_type", source.type))
        if element not in _DTYPES:
            raise UnsupportedError(f"it cannot translate the type {element}")
        return Value(tuple(source.type.shape), _DTYPES[element])

    return [value(source) for source in sources]


def _attributes(operation: Any) -> dict[str, Any]:
    """The attributes that the compiler can use, as numbers, lists, arrays and strings. Structures are flattened."""
    attributes: dict[str, Any] = {}
    for name in operation.attributes:
        attribute = operation.attributes[name]
        if name in _STRUCTURES and operation.name != "stablehlo.convolution":
            structure = _STRUCTURES[name](attribute)
            fields = (field for field in vars(_STRUCTURES[name]) if "_dim" in field or field == "start_index_map")
            attributes |= {field: getattr(structure, field) for field in fields}
        elif name in ("comparison_direction", "compare_type"):
            attributes[name] = re.findall("[A-Z]+", str(attribute))[0]
        elif name == "padding":
            attributes[name] = np.broadcast_to(np.array(attribute), attribute.type.shape)
        elif isinstance(attribute, ir.DenseI64ArrayAttr):
            attributes[name] = list(attribute)
        elif isinstance(attribute, ir.IntegerAttr):
            attributes[name] = attribute.value
    return attributes


def _read_constant(constant: Operation, attribute: Any) -> None:
    [output] = constant.outputs
    if attribute.is_splat:
        output.fill = output.dtype.type(attribute.get_splat_value().value)
    else:  # MLIR packs booleans into bits, which NumPy cannot view
        entries = list(attribute) if output.dtype == bool else attribute
        constant.attributes["value"] = np.array(entries, output.dtype).reshape(output.shape)
