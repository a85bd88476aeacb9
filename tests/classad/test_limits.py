import contextlib
import random

import pytest

import slotwise as sw
from expressions import CALLS, SAMPLES, case
from registers import untagged
from slotwise.classad.ad import make_ad
from slotwise.classad.binding import bind
from slotwise.classad.columns import Columns
from slotwise.classad.functions import FUNCTIONS, reads_the_outside
from slotwise.classad.parser import MAX_DEPTH, parse
from slotwise.classad.tree import Variable
from slotwise.classad.unparser import unparse
from slotwise.classad.vectorised import evaluate_rows


def chain(first, step, length):
    """An ad in which A0 is `first`, and each later attribute is `step` with # for the one before."""
    return "\n".join([f"A0 = {first}", *(f"A{n + 1} = {step.replace('#', f'A{n}')}" for n in range(length))])


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("(", ")"),
        ("{", "}"),
        ("[a=", "]"),
        ("int(", ")"),
        ("!", ""),
        ("a||(", ")"),
        ("a?1:", ""),
        ("a?:", ""),
        ("", "+1"),
        ("", "[0]"),
    ],
)
def test_deep_nesting_is_refused(opening, closing):
    with pytest.raises(sw.InputError, match="levels deep"):
        sw.evaluate(opening * 100_000 + "1" + closing * 100_000)


def test_the_deepest_expression_works_everywhere():
    tree = parse("A" + " + A" * (MAX_DEPTH - 1))
    assert sw.evaluate(unparse(tree), {"A": 2}) == 2 * MAX_DEPTH
    variable = Variable("job", "A")
    values = evaluate_rows([bind(tree, {"a": variable}, {})], Columns(1, {}), {variable: [(0, 2)]})
    assert untagged(*values[0, 0]) == 2 * MAX_DEPTH


@pytest.mark.parametrize(
    ("text", "ad", "message"),
    [
        ("A3000", chain("1", "# + 1", 3000), "too deeply"),
        ("eval(S)", 'S = "eval(S)"', "too deeply"),
        ("A60", chain('"x"', "strcat(#, #)", 60), "1,000,000 characters"),
        ("A60", chain('"xx"', 'replaceAll("x", #, #)', 60), "1,000,000 characters"),
        ("A60", chain("1", "{#, #}", 60), "too many lists"),
        ("string(A60)", chain("1", "{#, #}", 60), "1,000,000 characters"),
        ("size(A60.a)", chain("[a = 1]", "{#, #}", 60), "too many lists"),
        ("countMatches(" * 30 + "true" + ", L)" * 30, "L = {[], [], []}", "too many lists"),
        ('regexp("^(a+)+$", S)', {"S": "a" * 60 + "b"}, "too many steps"),
        ("1" + " " * 1_000_000, None, "longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_runaway_work_is_refused(text, ad, message):
    with pytest.raises(sw.InputError, match=message):
        sw.evaluate(text, ad)


def test_long_chains_of_attributes_bind_or_are_refused():
    assert sw.evaluate("A100", chain("0", "# + 1", 100)) == 100
    assert sw.evaluate("A60", chain("1", "# + #", 60)) == 2**60
    assert sw.evaluate(unparse(bind(parse("A100"), make_ad(chain("0", "# + 1", 100)), {}))) == 100
    with pytest.raises(sw.InputError, match="too deeply"):
        bind(parse("A3000"), make_ad(chain("1", "# + 1", 3000)), {})


def test_mangled_text_raises_only_input_errors():
    generator = random.Random(1)
    pieces = [*"()[]{},;.-?:=\"'\\\0é\ud800\udc80٣²\n", "9" * 5000, "1e999", "\\0", "\\377", "self", "parent", "2G"]
    for _ in range(1500):
        text = case(generator)[0]
        for _ in range(generator.randrange(1, 3)):
            cut = generator.randrange(len(text) + 1)
            text = text[:cut] + generator.choice(pieces) + text[cut + generator.randrange(3) :]
        with contextlib.suppress(sw.InputError):
            tree = parse(text, generator.choice([None, (6, 8), (23, 0), (25, 13)]))
            assert unparse(bind(tree, {}, {}))
            sw.evaluate(text)


def test_each_function_takes_any_arguments():
    generator = random.Random(2)
    odd = ['real("inf")', 'real("nan")', "relTime(1e308)", 'relTime(real("nan"))', "absTime(relTime(1e18))", r'"\377%"']
    for name in FUNCTIONS:
        for _ in range(40):
            arguments = [generator.choice(generator.choice([SAMPLES["x"], odd])) for _ in range(generator.randrange(5))]
            text = f"string({name}({', '.join(f'debug({argument})' for argument in arguments)}))"
            assert isinstance(sw.evaluate(text), str | type(sw.ERROR)), text


def test_the_random_expressions_call_each_function_that_has_one_answer():
    uncalled = set(FUNCTIONS) - {name.lower() for name, _ in CALLS["x"]}
    assert {name for name in uncalled if not any(reads_the_outside(name, n) for n in range(3))} == {"timezoneoffset"}
