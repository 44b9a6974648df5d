"""Rewrites that spare a kernel from copying arrays, and from computing what nothing reads."""

import itertools

from jaxregret.compiler.program import ELEMENTWISE, VIEWS, Block, Operation, Value

_MOST_UNROLLED = 4  # rounds


def simplified(operation: Operation) -> list[Value]:
    """Simplify an operation in place, and return the values to use in place of its outputs."""
    inputs, outputs = operation.inputs, operation.outputs
    match operation.name:
        case "select" if inputs[0].fill is not None:
            return [inputs[1] if inputs[0].fill else inputs[2]]
        case "select" if inputs[1] is inputs[2]:
            return [inputs[1]]
        case "optimization_barrier":
            return inputs
        case "convert" if inputs[0].dtype == outputs[0].dtype:
            return inputs
        case "broadcast_in_dim" | "reshape" if inputs[0].fill is not None:
            outputs[0].fill = inputs[0].fill
        case "broadcast_in_dim" if _only_adds_axes(operation):
            operation.name = "reshape"
        case "reduce_window" if (axis := _scanned_axis(operation)) is not None:
            operation.name, operation.attributes = "prefix_scan", {"dimension": axis}
        case "while":
            return _without_unchanged_state(operation)
        case "case" if len(operation.blocks) > 1:
            return _without_common_results(operation)
    return outputs


def _only_adds_axes(broadcast: Operation) -> bool:
    axes = broadcast.attributes["broadcast_dimensions"]
    return broadcast.inputs[0].size == broadcast.outputs[0].size and axes == sorted(axes)


def _scanned_axis(window: Operation) -> int | None:
    """The axis along which a `reduce_window` is cumulative, as in `cumsum`, or None. A scan then takes O(n) steps."""
    shape, attributes = window.inputs[0].shape, window.attributes
    spacings = (attributes.get(name, []) for name in ("window_strides", "base_dilations", "window_dilations"))
    if len(window.outputs) > 1 or "padding" not in attributes or set(itertools.chain(*spacings)) - {1}:
        return None
    for axis, length in enumerate(shape):
        lengths = [length if other == axis else 1 for other in range(len(shape))]
        if attributes["window_dimensions"] == lengths and attributes["padding"].tolist() == [
            [n - 1, 0] for n in lengths
        ]:
            return axis
    return None


def _without_unchanged_state(loop: Operation) -> list[Value]:
    """Take out of a loop's state what its body never changes, and let the test and the body share their arguments."""
    test, body = loop.blocks
    changes = [argument is not result for argument, result in zip(body.arguments, body.results, strict=True)]

    def where_changed(changed: list[Value]) -> list[Value]:
        return [new if is_changed else old for new, old, is_changed in zip(changed, loop.inputs, changes, strict=True)]

    arguments, outputs = where_changed(body.arguments), where_changed(loop.outputs)
    for block in test, body:
        _rename(block, dict(zip(block.arguments, arguments, strict=True)))
        block.arguments = list(itertools.compress(arguments, changes))
    loop.inputs, loop.outputs, body.results = (
        list(itertools.compress(values, changes)) for values in (loop.inputs, loop.outputs, body.results)
    )
    return outputs


def counted_positions(loop: Operation) -> list[int]:
    """The positions in a loop's state of the integers that go up by 1 in each round."""
    body = loop.blocks[1]
    increments = {
        (each.inputs[0], each.outputs[0])
        for each in body.operations
        if each.name == "add" and each.inputs[1].fill == 1 and not each.inputs[0].shape
    }
    pairs = enumerate(zip(body.arguments, body.results, strict=True))
    return [k for k, pair in pairs if pair in increments and pair[0].dtype.kind in "iu"]


def number_of_rounds(loop: Operation) -> int | None:
    """The number of rounds of a loop that counts between two known numbers, as a scan does, and otherwise None."""
    test, body = loop.blocks
    match [each for each in test.operations if each.name != "constant"]:
        case [Operation("compare", [count, end], test.results, {"comparison_direction": "LT"})]:
            for k in counted_positions(loop):
                if body.arguments[k] is count and (first := loop.inputs[k].fill) is not None and end.fill is not None:
                    return max(0, rounds) if (rounds := int(end.fill) - int(first)) < 2**31 else None
    return None


def rounds_to_unroll(loop: Operation) -> int | None:
    """The number of rounds of a loop if it is short and elementwise, and otherwise None.

    Once unrolled, such a loop computes only the elements that are read.
    """
    rounds, names = number_of_rounds(loop), {each.name for each in loop.blocks[1].operations}
    return rounds if rounds is not None and rounds <= _MOST_UNROLLED and names <= ELEMENTWISE | VIEWS else None


def _rename(block: Block, names: dict[Value, Value]) -> None:
    block.results = [names.get(value, value) for value in block.results]
    for operation in block.operations:
        operation.inputs = [names.get(value, value) for value in operation.inputs]
        for inner in operation.blocks:
            _rename(inner, names)


def _without_common_results(case: Operation) -> list[Value]:
    """The outputs of a `case`. Where all branches return the same value, that value replaces the output."""
    choices = zip(*(branch.results for branch in case.blocks), strict=True)
    return [
        results[0] if len(set(results)) == 1 else output for output, results in zip(case.outputs, choices, strict=True)
    ]


def prune(block: Block) -> None:
    """Drop the operations, and the results of branches, that nothing reads. Note what each block captures."""
    live, kept = set(block.results), []
    for operation in reversed(block.operations):
        is_read = [output in live and output.fill is None for output in operation.outputs]
        if not any(is_read):
            continue
        if operation.name == "case":
            operation.outputs = list(itertools.compress(operation.outputs, is_read))
            for branch in operation.blocks:
                branch.results = list(itertools.compress(branch.results, is_read))
        for inner in operation.blocks:
            prune(inner)
        kept.append(operation)
        live.difference_update(operation.outputs)
        live |= operation.needs
    block.operations = kept[::-1]
    block.captured = {value for value in live.difference(block.arguments) if value.fill is None}
