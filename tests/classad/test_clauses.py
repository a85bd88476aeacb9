"""A chain is parsed clause by clause. In brackets it is parsed whole, and must come out the same."""

import random

from slotwise.classad.parser import parse
from slotwise.errors import InputError

OPERANDS = [
    *("a", "-1", "(b || c)", "f(a && b, 2)", "{a || b}[0]", "[x = a && b].x", "!a", "2G", "TARGET.a >= 3"),
    *('"x && y"', r'"\" || ("', "'p || q'", '"http://x"', "(a ? b : c)", "/* && */ a", "a /* ( */", '"', ""),
]
JOINTS = [*["&&", "||"] * 6, "?", ":", "?:", "? :", "=?=", "&", "|", "&&&", "+", "// &&\n"]


def tree_or_none(text, version):
    try:
        return parse(text, version)
    except InputError:
        return None


def test_a_chain_reads_as_it_does_in_brackets():
    draw, sound = random.Random(1), 0
    for _ in range(3000):
        text = draw.choice(OPERANDS)
        for _ in range(draw.randint(1, 4)):
            blank = draw.choice(["", " "])
            text += f"{blank}{draw.choice(JOINTS)}{blank}{draw.choice(OPERANDS)}"
        version = draw.choice([None, (23, 0, 0), (25, 7, 2)])
        whole = tree_or_none(f"({text})", version)
        assert tree_or_none(text, version) is whole, text
        sound += whole is not None
    assert sound > 500
