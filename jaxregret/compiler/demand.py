"""Decides which arrays to store.

An array is stored only if its elements would otherwise be computed more than once. So a program that derives a whole
table and reads one row pays for one row, and what only one branch reads is computed in that branch.
"""

import collections
import math
from collections.abc import Hashable

from jaxregret.compiler.program import ELEMENTWISE, STATEMENTS, VIEWS, Block, Operation, Value

_MOST_READERS = 64  # each reader of an array that is not stored gets its own copy of the code

# For each reader of a value, how many elements it reads. Readers that reach the value through elementwise operations
# alone ask for the same index, so they share a key and count once.
Reads = dict[Hashable, float]


def values_to_store(program: Block) -> set[Value]:
    stored: set[Value] = set()
    _visit(program, collections.defaultdict(dict), stored)
    return stored


def _visit(block: Block, reads: dict[Value, Reads], stored: set[Value]) -> None:
    for position, result in enumerate(block.results):
        reads[result][block, position] = result.size
    for operation in reversed(block.operations):
        if operation.name in STATEMENTS:
            for position, value in enumerate(operation.inputs):
                reads[value][operation, position] = math.inf if operation.name == "sort" else value.size
            for inner in operation.blocks:
                _visit(inner, reads, stored)
            for value in operation.captured if operation.name == "while" else ():
                reads[value][operation] = math.inf
            continue
        for output in operation.outputs:
            readers = reads[output]
            is_repeated = sum(readers.values()) > output.size or len(readers) > _MOST_READERS
            if readers and (output.size == 1 or (is_repeated and operation.name not in VIEWS)):
                stored.add(output)
                readers = {output: output.size}
            _add_operand_reads(operation, readers, reads)


def _add_operand_reads(operation: Operation, readers: Reads, reads: dict[Value, Reads]) -> None:
    for position, value in enumerate(operation.inputs):
        if operation.name in ELEMENTWISE:
            reads[value] |= readers
        else:
            each = _reads_for_one_element(operation, value)
            reads[value] |= {(operation, position, reader): count * each for reader, count in readers.items()}


def _reads_for_one_element(operation: Operation, operand: Value) -> float:
    """How many elements of an operand one element of the output takes, on average."""
    match operation.name:
        case "concatenate" | "pad" | "reduce":
            return operand.size / max(1, operation.outputs[0].size)
        case "reduce_window":
            return math.prod(operation.attributes["window_dimensions"])
        case "dot_general":
            return math.prod(operation.inputs[0].shape[k] for k in operation.attributes["lhs_contracting_dimensions"])
    return 1
