import random
import re

import pytest

import slotwise as sw
from expressions import expression
from slotwise.classad.parser import parse
from slotwise.symbolic.expressions import to_sympy, typeset


@pytest.mark.parametrize(
    "text",
    [
        "quantize(R, {128})",
        "quantize(R, {512, 1024, 4096})",
        "quantize(R, {16384 / 8 / 4})",
        "(50 * R) / (100 * 3)",
        "1.5 * quantize(R, 1000)",
        "max({R, 2048}) - int(R * 0.1)",
        "R > 1000 && R != 4097 ? ceiling(R / 3.0) : 1",
    ],
)
def test_the_formula_has_the_evaluators_value(text):
    formula = to_sympy(parse(text))
    for value in (1, 128, 129, 1025, 4097, 64364):
        assert float(formula.subs(dict.fromkeys(formula.free_symbols, value))) == sw.evaluate(text, {"R": value})


def test_rounding_up_is_typeset_as_a_ceiling():
    assert typeset(parse("quantize(Request_Memory, {128})")) == (
        r"128 \cdot \left\lceil{\frac{\mathrm{Request\_Memory}}{128}}\right\rceil"
    )


def test_any_expression_is_typeset_with_balanced_braces():
    generator = random.Random(3)
    for _ in range(400):
        latex = typeset(parse(expression(generator, ["A", "B"], 3, text=True)))
        latex = re.sub(r"\\[\\{}]", "", latex)
        assert latex and latex.count("{") == latex.count("}")


def test_a_users_text_is_not_markup():
    assert typeset(parse(r'"<b>\\href{x}"')) == r'\mathrm{"\lt b\gt \ \ href\{x\}"}'
