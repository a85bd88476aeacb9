"""A chain is parsed clause by clause. In brackets it is parsed whole, and must come out the same."""

import random

import pytest

from slotwise.classad import parser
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


@pytest.mark.parametrize(
    "text",
    [
        *('f("a 1", 2, "") + 30 * x7', '"a" "b"', "a -5 - 6 + -7", "1.5 + 1e5 + 2e+3 + .5 + 0", '"my".x', "f(1; 1)"),
        *('MY["x"] + 1', 'relTime("1:30")', "123456789012345678 + 12345678901234567890", "1 /* 2 */ + 3", "'#0' + 1"),
        *("x. 5", 'MY."x"', ". 5", "5 (3)", '"open 1', "01", "2G + 1", "1 2", '"a\\t" == "\\"1"'),
    ],
)
def test_a_clause_read_by_its_outline_is_as_when_read_whole(text):
    def outcome(reader):
        try:
            return reader(text, (25, 7, 2))
        except InputError as error:
            return str(error)

    assert outcome(parser._parsed) == outcome(parser._read)
