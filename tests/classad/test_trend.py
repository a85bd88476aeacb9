import random

import pytest

from expressions import expression
from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Variable
from slotwise.classad.trend import never_falls

MEMORY = Variable("slot", "Memory")


def bound(text):
    return bind(parse(text), {"memory": MEMORY}, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Memory * 1024 >= 5", True), ("!(5 > Memory) || Other", True), ("Memory < 5", False), ("Memory % 2 > 0", False)],
)
def test_plain_clauses(text, expected):
    assert never_falls(bound(text), frozenset([MEMORY])) == expected


def test_a_clause_that_never_falls_stays_true_as_memory_grows():
    generator = random.Random(1)
    for _ in range(3000):
        tree = bound(f"({expression(generator, ['Memory'], 2)}) >= 100 && true")
        if (
            never_falls(tree, frozenset([MEMORY]))
            and "9223372036854775807" not in repr(tree)
            and "e+308" not in repr(tree)
        ):
            truths = [value_of(tree, variables={MEMORY: mib}) is True for mib in (0, 1, 99, 200, 5000)]
            assert truths == sorted(truths), tree
