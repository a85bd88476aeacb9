"""Evaluating an expression for a whole column of inputs: the VM in a loop."""

from collections.abc import Mapping, Sequence

import numpy as np

from slotwise.classad import vm
from slotwise.classad.bytecode import Assembler, Image
from slotwise.classad.columns import Columns
from slotwise.classad.entry_points import entry_point
from slotwise.classad.tree import Expr, Variable
from slotwise.classad.vm import Array, execute


@entry_point
def _loop(image: Image, start: int, stop: int, results: Array, inputs: Array, values: Array) -> None:
    for row in range(len(values)):
        for register in range(inputs.shape[1]):
            image.registers[register].tag = inputs[row, register, 0]
            image.registers[register].bits = inputs[row, register, 1]
        execute(image, start, stop, row, 0)
        for index, register in enumerate(results):
            values[row, index, 0] = image.registers[register].tag
            values[row, index, 1] = image.registers[register].bits


def evaluate_rows(trees: Sequence[Expr], fixed: Columns, changing: Mapping[Variable, Array] | None = None) -> Array:
    """Tagged values, indexed by row and then by tree. `changing` has a tagged value for each row."""
    changing = changing or {}
    assembler = Assembler(list(changing), fixed, Columns(1, {}))
    program = assembler.program(*trees)
    inputs = np.zeros((fixed.length, len(changing), 2), np.int64)
    for index, column in enumerate(changing.values()):
        inputs[:, index] = column
    values = np.empty((fixed.length, len(trees), 2), np.int64)
    _loop(assembler.image(), program.start, program.stop, np.array(program.results), inputs, values)
    return values


def as_numbers(values: Array) -> Array:
    """Tagged values as floats, with NaN for UNDEFINED and ERROR."""
    tags, bits = values[..., 0], np.ascontiguousarray(values[..., 1])
    return np.select([tags < vm.REAL, tags == vm.REAL], [bits, bits.view(np.float64)], np.nan)
