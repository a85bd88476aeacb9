"""The language's operators and functions in terms of the VM's few operations."""

from slotwise.classad import vm
from slotwise.classad.functions import takes
from slotwise.classad.tree import (
    ERROR_LITERAL,
    FALSE,
    UNDEFINED_LITERAL,
    Apply,
    Expr,
    Literal,
    apply,
    chained,
    holds,
    if_then_else,
)
from slotwise.classad.vm import Op

OPS = {
    ("ifthenelse", 3): Op.SELECT,
    ("?:", 2): Op.ELVIS,
    ("&&", 2): Op.AND,
    ("||", 2): Op.OR,
    ("=?=", 2): Op.IS,
    ("<", 2): Op.LESS,
    ("<=", 2): Op.LESS_OR_EQUAL,
    ("==", 2): Op.EQUAL,
    ("!=", 2): Op.NOT_EQUAL,
    ("+", 2): Op.ADD,
    ("-", 2): Op.SUBTRACT,
    ("*", 2): Op.MULTIPLY,
    ("/", 2): Op.DIVIDE,
    ("%", 2): Op.REMAINDER,
    ("&", 2): Op.BIT_AND,
    ("|", 2): Op.BIT_OR,
    ("^", 2): Op.BIT_XOR,
    ("<<", 2): Op.SHIFT_LEFT,
    (">>", 2): Op.SHIFT_RIGHT,
    (">>>", 2): Op.SHIFT_RIGHT_UNSIGNED,
    ("!", 1): Op.NOT,
    ("neg", 1): Op.NEGATE,
    ("~", 1): Op.BIT_NOT,
    ("int", 1): Op.TO_INTEGER,
    ("real", 1): Op.TO_REAL,
    ("floor", 1): Op.FLOOR,
    ("ceil", 1): Op.CEILING,
    ("ceiling", 1): Op.CEILING,
    ("round", 1): Op.ROUND,
    ("pow", 2): Op.POWER,
    ("quantize", 2): Op.QUANTIZE,
    # No parsed name has a space, so these arise only from `lowered`.
    ("has tag", 2): Op.HAS_TAG,
    ("one rung", 3): Op.RUNG,
    ("one min", 2): Op.LEAST,
    ("one max", 2): Op.GREATEST,
    ("one sum", 2): Op.ACCUMULATE,
}
_TAG_TESTS = {
    "isundefined": vm.UNDEFINED,
    "iserror": vm.ERROR,
    "isinteger": vm.INTEGER,
    "isreal": vm.REAL,
    "isboolean": vm.BOOLEAN,
    "isstring": -1,
    "islist": -1,
    "isclassad": -1,
    "isabstime": -1,
    "isreltime": -1,
}


def lowered(tree: Apply) -> Expr:
    """The same value, one step nearer to `OPS`, given that no operand is text. The tree itself if there is no step."""
    match tree.name, tree.operands:
        case ((">" | ">="), (left, right)):
            return apply(tree.name.replace(">", "<"), right, left)
        case "=!=", operands:
            return apply("!", Apply("=?=", operands))
        case "debug", (operand,):
            return operand
        case "pos", (operand,):
            return apply("neg", apply("neg", operand))
        case "bool", (operand,):
            return apply("!", apply("!", operand))
        case name, (operand,) if name in _TAG_TESTS:
            return apply("has tag", operand, Literal(_TAG_TESTS[name]))
        case "quantize", (value, Apply("ifthenelse", (condition, first, second))):  # a choice of ladders
            chosen = if_then_else(condition, apply("quantize", value, first), apply("quantize", value, second))
            return if_then_else(apply("isundefined", condition), ERROR_LITERAL, chosen)
        case "quantize", (value, Apply("{}", rungs)):
            result: Expr = apply("quantize", value, rungs[-1] if rungs else Literal(0))
            for rung in reversed(rungs):
                result = apply("one rung", value, rung, result)
            return result
        case (("min" | "max" | "sum"), (Apply("{}", items),)):
            result = UNDEFINED_LITERAL
            for item in items:
                result = apply(f"one {tree.name}", result, item)
            return apply("?:", result, Literal(0)) if tree.name == "sum" else result
        case "avg", (Apply("{}", items),):
            count = apply("sum", Apply("{}", tuple(apply("!", apply("isundefined", item)) for item in items)))
            mean = apply("/", apply("sum", *tree.operands), apply("real", count))
            return if_then_else(count, mean, Literal(0))
        case "member", (item, Apply("{}", items)):
            found = chained("||", [FALSE, *(holds(apply("==", item, candidate)) for candidate in items)])
            return if_then_else(apply("||", apply("==", item, item), apply("!=", item, item)), found, FALSE)
        case "identicalmember", (item, Apply("{}", items)):
            return chained("||", [FALSE, *(apply("=?=", item, candidate) for candidate in items)])
        case "[]", (Apply("{}", items), index):
            result = if_then_else(apply("isundefined", index), UNDEFINED_LITERAL, ERROR_LITERAL)
            low_bits = apply("&", index, Literal(2**32 - 1))  # HTCondor keeps an index in a C `int`.
            for position, item in enumerate(items):
                result = if_then_else(apply("=?=", low_bits, Literal(position)), item, result)
            return result
        case (("min" | "max" | "sum" | "avg"), (operand,)):
            return if_then_else(apply("has tag", operand, Literal(vm.UNDEFINED)), operand, ERROR_LITERAL)
        case name, operands if (name, len(operands)) not in OPS and name.isidentifier():
            if not takes(name, len(operands)):
                return ERROR_LITERAL
    return tree
