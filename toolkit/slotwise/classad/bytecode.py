"""Bound syntax trees to the VM's code.

Work on text, and anything else that the VM does not know, must read only fixed attributes. The tree-walker does it
ahead of time, once for each distinct input, and the code looks the answer up.
"""

from collections.abc import Container, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from slotwise.classad import vm
from slotwise.classad.columns import Columns, tagged
from slotwise.classad.evaluator import value_of
from slotwise.classad.lowering import OPS, lowered
from slotwise.classad.peephole import Known, known_result, shortcut
from slotwise.classad.tree import Apply, Expr, Literal, Variable, apply, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Special, as_bytes
from slotwise.classad.vm import Array, Op, Tagged
from slotwise.errors import InputError, excerpt

MAX_FOLDED_CELLS = 2_000_000

_FEW_INPUTS = 8
_EQUALITIES = ("==", "!=", "=?=", "=!=")
_REGISTER = "register"
"""The owner of the variables that stand for an operand that is compiled already."""


class Image(NamedTuple):
    """All that the VM needs. Its first registers are the changing variables, which the caller fills in."""

    code: Array
    registers: Array
    cells: Array
    row_keys: Array
    column_keys: Array


class Program(NamedTuple):
    start: int
    stop: int
    results: tuple[int, ...]
    reads: frozenset[Variable]
    """The changing variables that can bear on the results."""


class NotCompilableError(InputError):
    """Text, a list or an ad meets an attribute that changes."""


class Assembler:
    """Compiles trees into one image. Equal subtrees share a register, and are computed once in a program."""

    def __init__(
        self, changing: Sequence[Variable], rows: Columns, columns: Columns, integers: Container[Variable] = ()
    ) -> None:
        """`integers` are those of the changing variables that are never anything else. They start with their tag."""
        self._known = [Known(vm.INTEGER if variable in integers else None) for variable in changing]
        self._changing, self._rows, self._columns = frozenset(changing), rows, columns
        self._registers: list[Tagged] = [(vm.INTEGER if each in integers else vm.UNDEFINED, 0) for each in changing]
        self._register_of: dict[Expr, int | None] = {variable: index for index, variable in enumerate(changing)}
        self._instructions: dict[int, tuple[int, ...]] = {}
        self._operands: dict[int, tuple[int, ...]] = {}
        self._tables: list[Array] = [np.zeros((1, 2), np.int64)]
        self._cell_count = 1
        self._row_keys: dict[frozenset[Variable], int] = {frozenset(): 0}
        self._column_keys = dict(self._row_keys)
        self._code: list[tuple[int, ...]] = []
        self._programs: dict[tuple[Expr, ...], Program] = {}

    def can_compile(self, tree: Expr) -> bool:
        return self._register(tree) is not None

    def program(self, *trees: Expr) -> Program:
        """Code that leaves each tree's value in a register."""
        if trees not in self._programs:
            results = tuple(map(self._required_register, trees))
            needed, pending = set(), list(results)
            while pending:
                if (register := pending.pop()) not in needed:
                    needed.add(register)
                    pending.extend(self._operands.get(register, ()))
            start = len(self._code)
            self._code.extend(self._instructions[register] for register in sorted(needed & self._instructions.keys()))
            reads = frozenset(variable for variable in self._changing if self._register_of[variable] in needed)
            self._programs[trees] = Program(start, len(self._code), results, reads)
        return self._programs[trees]

    def image(self) -> Image:
        return Image(
            np.array(self._code, vm.INSTRUCTION),
            np.array(self._registers, vm.REGISTER),
            np.concatenate(self._tables),
            self._rows.key_matrix(self._row_keys),
            self._columns.key_matrix(self._column_keys),
        )

    def _required_register(self, tree: Expr) -> int:
        for candidate in (tree, apply("+", tree, Literal(0))):  # As a result, text is as good as ERROR.
            if (register := self._register(candidate)) is not None:
                return register
        while isinstance(tree, Apply) and (
            culprits := [part for part in tree.operands if self._changes(part) and not self.can_compile(part)]
        ):
            tree = culprits[0]
        raise NotCompilableError(
            f"{excerpt(unparse(tree))} mixes text or lists with figures that change during a replay",
            "Rewrite it to use numbers there",
        )

    def _changes(self, tree: Expr) -> bool:
        return not self._changing.isdisjoint(variables(tree))

    def _register(self, tree: Expr) -> int | None:
        if tree not in self._register_of:
            self._register_of[tree] = self._new_register(tree)
        return self._register_of[tree]

    def _new_register(self, tree: Expr) -> int | None:
        read = variables(tree)
        if not self._changes(tree) and not (self._rows.ours(read) or self._columns.ours(read)):
            value = tagged(value_of(tree))
            return None if value is None else self._constant(value)
        for side in (self._rows, self._columns):
            if isinstance(tree, Variable) and tree in side.columns and side.is_numeric(tree):
                return self._table(read, side.distinct_numbers(tree))
        if self._has_few_inputs(tree) and (register := self._folded(tree)) is not None:
            return register
        if isinstance(tree, Apply) and (outline := self._outline(tree)) is not None:
            register = self._emitted(outline)
            if register is not None:
                return register
        if self._changes(tree):
            return None
        register = self._text_comparison(tree)
        return self._folded(tree) if register is None else register

    def _text_comparison(self, tree: Expr) -> int | None:
        """A row's text against a column's, as numbers that stand for the texts. A table would hold every pair."""
        reads_both = all(side.distinct_count(variables(tree)) > 1 for side in (self._rows, self._columns))
        if not (isinstance(tree, Apply) and tree.name in _EQUALITIES and reads_both):
            return None
        numbers: dict[object, int] = {}
        operands = []
        for operand in tree.operands:
            rows, columns = self._rows.distinct(variables(operand)), self._columns.distinct(variables(operand))
            if len(rows) > 1 and len(columns) > 1:
                return None
            cells = []
            for row, column in product(rows, columns):
                if isinstance(value := value_of(operand, variables=row | column), str):
                    key = as_bytes(value).lower() if tree.name in ("==", "!=") else value
                    value = numbers.setdefault(key, len(numbers))
                elif not isinstance(value, Special):
                    return None
                cells.append(tagged(value))
            operands.append(self._table(variables(operand), np.array(cells, np.int64).reshape(-1, 2)))
        return self._emitted(Apply(tree.name, tuple(Variable(_REGISTER, str(each)) for each in operands)))

    def _has_few_inputs(self, tree: Expr) -> bool:
        """Then a table is quick to make, and one look-up takes the place of all its instructions."""
        read = variables(tree)
        sides = [side for side in (self._rows, self._columns) if len(read) == 1 and read <= side.columns.keys()]
        return not self._changes(tree) and any(side.distinct_count(read) <= _FEW_INPUTS for side in sides)

    def _outline(self, tree: Apply) -> Apply | None:
        """The tree with registers for operands. Lists, and choices between lists, keep their shape."""
        operands: list[Expr] = []
        for operand in tree.operands:
            if (register := self._register(operand)) is not None:
                operands.append(Variable(_REGISTER, str(register)))
            elif isinstance(operand, Apply) and operand.name in ("{}", "ifthenelse"):
                if (shape := self._outline(operand)) is None:
                    return None
                operands.append(shape)
            else:
                return None
        return Apply(tree.name, tuple(operands))

    def _emitted(self, outline: Expr) -> int | None:
        if isinstance(outline, Variable):
            return int(outline.name)
        if not isinstance(outline, Apply):
            return self._register(outline)
        if (simpler := lowered(outline)) is not outline:
            return self._emitted(simpler)
        op = OPS.get((outline.name, len(outline.operands)))
        if op is None:
            return None
        operands = [self._emitted(operand) for operand in outline.operands]
        registers = [register for register in operands if register is not None]
        if len(registers) < len(operands):
            return None
        known = [self._known[register] for register in registers]
        if (result := shortcut(op, known)) is not None:
            return registers[result] if isinstance(result, int) else self._constant(result)
        outcome = known_result(op, known)
        is_untagged = op in vm.UNTAGGED_OPS and {each.tag for each in (outcome, *known)} <= {vm.INTEGER, vm.BOOLEAN}
        return self._instruction(op + vm.UNTAGGED * is_untagged, outcome, *registers)

    def _folded(self, tree: Expr) -> int | None:
        rows, columns = self._rows.distinct(variables(tree)), self._columns.distinct(variables(tree))
        if len(rows) * len(columns) > MAX_FOLDED_CELLS:
            raise InputError(
                f"{excerpt(unparse(tree))} has more than {MAX_FOLDED_CELLS:,} distinct inputs",
                "Leave out a column that it reads",
            )
        cells = []
        for row in rows:
            for column in columns:
                cells.append(tagged(value_of(tree, variables=row | column)))
                if cells[-1] is None:
                    return None
        return self._table(variables(tree), np.array(cells, np.int64).reshape(-1, 2))

    def _table(self, read: frozenset[Variable], cells: Array) -> int:
        if len(cells) and (cells == cells[0]).all():
            return self._constant((int(cells[0, 0]), int(cells[0, 1])))
        offset, width = self._cell_count, max(self._columns.distinct_count(read), 1)
        self._tables.append(cells)
        self._cell_count += len(cells)
        tag = int(cells[0, 0]) if len(cells) and (cells[:, 0] == cells[0, 0]).all() else None
        row_keys = self._row_keys.setdefault(self._rows.ours(read), len(self._row_keys))
        column_keys = self._column_keys.setdefault(self._columns.ours(read), len(self._column_keys))
        return self._instruction(Op.LOAD, Known(tag), offset, row_keys, column_keys, width)

    def _constant(self, value: Tagged) -> int:
        self._registers.append(value)
        self._known.append(Known(value[0], value))
        return len(self._registers) - 1

    def _instruction(self, op: int, known: Known, *operands: int) -> int:
        result = self._constant((vm.UNDEFINED if known.tag is None else known.tag, 0))
        self._known[result] = known
        self._operands[result] = () if op == Op.LOAD else operands
        self._instructions[result] = (op, result, *operands, 0, 0, 0)[:6]
        return result
