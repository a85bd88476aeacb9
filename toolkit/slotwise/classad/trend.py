"""Which way an expression moves when some of its variables grow."""

from slotwise.classad.tree import Apply, Expr, Literal, Parameter, Variable, variables

_SIGNS = {
    **dict.fromkeys(["+", "&&", "||"], (1, 1)),
    **dict.fromkeys(["-", ">", ">="], (1, -1)),
    **dict.fromkeys(["<", "<="], (-1, 1)),
    **dict.fromkeys(["!", "neg"], (-1,)),
    **dict.fromkeys(["int", "real", "floor", "ceil", "ceiling", "round"], (1,)),
}


def never_falls(tree: Expr, growing: frozenset[Variable], sign: int = 1) -> bool:
    """True only if it is certain; false counts as less than true. With a sign of -1: whether it never rises."""
    if growing.isdisjoint(variables(tree)):
        return True
    match tree:
        case Variable():
            return sign > 0
        case Apply("*" | "/", (part, factor)) if _is_positive(factor):
            return never_falls(part, growing, sign)
        case Apply("*", (factor, part)) if _is_positive(factor):
            return never_falls(part, growing, sign)
        case Apply("ifthenelse", (condition, *arms)) if growing.isdisjoint(variables(condition)):
            return all(never_falls(arm, growing, sign) for arm in arms)
        case Apply(name, operands) if len(operands) == len(_SIGNS.get(name, ())):
            return all(never_falls(part, growing, sign * own) for part, own in zip(operands, _SIGNS[name], strict=True))
    return False


def _is_positive(factor: Expr) -> bool:
    """A parameter that is text makes the product ERROR, which does not fall either."""
    if isinstance(factor, Literal):
        return isinstance(factor.value, int | float) and factor.value > 0
    return isinstance(factor, Parameter)
