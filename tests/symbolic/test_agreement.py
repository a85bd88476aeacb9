"""SymPy's value, z3's model and the evaluator, on seeded random formulas."""

import random

import pytest
import z3

from slotwise.classad.ad import as_tree
from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Variable, apply
from slotwise.classad.values import ERROR, UNDEFINED
from slotwise.symbolic import cases
from slotwise.symbolic.expressions import to_sympy
from slotwise.symbolic.solver import Range, Solver

R, M = Variable("job", "R"), Variable("job", "M")


def formula(generator, depth, leaves=("R", "R", "M", "3", "-7", "128", "1000", "-2100")):
    """Of integers. Its reals are sums of powers of two, which are exact as doubles and in SymPy."""
    if depth == 0:
        return generator.choice(leaves)
    a, b, c = (formula(generator, generator.randrange(depth), leaves) for _ in range(3))
    test = formula(generator, min(depth - 1, 1), leaves)  # SymPy is slow on cases within a condition.
    step, real = generator.choice([7, 100, 128, -3]), generator.choice(["1.5", "0.25", "-2.75"])
    return generator.choice(
        [
            *(f"({a} {sign} {b})" for sign in "+--"),
            *(f"({a} {sign} {step})" for sign in "*/%"),
            f"({a} / (M + 1))",
            f"quantize({a}, {step})",
            f"quantize({a}, {{{abs(step)}}})",
            f"quantize({a}, {{256, 1000, 4096}})",
            f"{generator.choice(['min', 'max'])}({{{a}, {b}}})",
            f"{generator.choice(['int', 'floor', 'ceiling'])}({a} * {real})",
            f"ceiling({a} / 64.0)",
            f"({test} {generator.choice(['<', '>=', '==', '!='])} M ? {c} : {a})",
            f"({test} > 0 && R <= 512 ? -({c}) : {b})",
        ]
    )


def bound(text):
    return bind(parse(text), {"r": R, "m": M}, {})


def in_z3(tree, point):
    """The one case that holds at the point, in a model that z3 finds."""
    context = z3.Context()
    solver, inputs = z3.Solver(ctx=context), {}
    for variable, value in point.items():
        term, always = z3.Int(variable.name, context), z3.BoolVal(True, context)
        inputs[variable] = [
            cases.Case(always, cases.UNDEF) if value is UNDEFINED else cases.Case(always, cases.INT, term)
        ]
        solver.add(term == (0 if value is UNDEFINED else value))
    encoder = cases.Encoder(context, inputs)
    found = encoder.cases(tree)
    assert solver.check(*encoder.facts) == z3.sat
    (case,) = (case for case in found if z3.is_true(solver.model().eval(case.when, True)))
    if case.term is None:
        return UNDEFINED if case.kind == cases.UNDEF else ERROR
    number = solver.model().eval(case.term, True)
    return (
        float(number.as_fraction())
        if case.kind == cases.REAL
        else (bool if case.kind == cases.BOOL else int)(number.as_long())
    )


@pytest.mark.parametrize("seed", range(6))
def test_all_three_agree(seed):
    generator, negatives = random.Random(seed), 0
    for _ in range(40):
        tree = bound(text := formula(generator, 3))
        expression = to_sympy(tree)
        for point in ({R: generator.choice([1, 128, 129, 5200]), M: generator.randrange(1, 5000)} for _ in range(2)):
            value = value_of(tree, variables=point)
            by_name = {variable.name: number for variable, number in point.items()}
            assert float(expression.subs({each: by_name[each.name] for each in expression.free_symbols})) == value, text
            assert in_z3(tree, point) == value, text
            negatives += value < 0
    assert negatives > 5


@pytest.mark.parametrize("seed", range(3))
def test_z3_agrees_on_undefined_and_error(seed):
    generator = random.Random(seed)
    wrappers = [
        "{}",
        "({}) ?: 5",
        "isUndefined({})",
        "({}) =?= R",
        "!({}) || M > 3",
        "round(({}) / 2.0)",
        "real({}) % 2",
    ]
    for _ in range(80):
        text = generator.choice(wrappers).format(formula(generator, 2, ("R", "M", "M", "undefined", "(R / 0)", "5")))
        point = {R: generator.choice([1, 5, 300]), M: generator.choice([UNDEFINED, 7])}
        assert repr(in_z3(bound(text), point)) == repr(value_of(bound(text), variables=point)), text


@pytest.mark.parametrize("seed", range(25))
def test_the_smallest_example_and_the_largest_value_are_those_of_trying_all(seed):
    tree = bound(formula(random.Random(seed), 3).replace("M", "700"))
    values = [value_of(tree, variables={R: request}) for request in range(1, 301)]
    search = Solver({R: Range(1, 300)}, 60)
    assert search.largest(tree, min(values) - 1) == max(values)
    assert search.example(apply("==", tree, as_tree(values[-1]))) == {R: values.index(values[-1]) + 1}
