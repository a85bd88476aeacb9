"""Which way an expression moves when some of its variables grow."""

from slotwise.classad.tree import Apply, Expr, Literal, Variable, variables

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
        case Apply("*" | "/", (part, Literal(int(factor) | float(factor)))) if factor > 0:
            return never_falls(part, growing, sign)
        case Apply("*", (Literal(int(factor) | float(factor)), part)) if factor > 0:
            return never_falls(part, growing, sign)
        case Apply("ifthenelse", (condition, *arms)) if growing.isdisjoint(variables(condition)):
            return all(never_falls(arm, growing, sign) for arm in arms)
        case Apply(name, operands) if len(operands) == len(_SIGNS.get(name, ())):
            return all(never_falls(part, growing, sign * own) for part, own in zip(operands, _SIGNS[name], strict=True))
    return False
