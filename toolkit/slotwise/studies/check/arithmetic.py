"""Expressions that do not come to what they seem to say."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Apply, Expr, Literal, apply, nodes, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED, Value
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.policy.knobs import daemon_of, is_of_type
from slotwise.rules import attributes as var
from slotwise.studies.check.finding import ERROR, WARNING, Finding, finding
from slotwise.studies.check.site import Expression, Site, found_in, macros_behind

_REQUEST_MIB, _USAGE_KIB = 3000, 5700 * 1024
_NOTABLE_SHARE = 0.05
_LEAD_OF_LINE = r"^\s*(?:(?:eval)?(?:set|macro)\s+\S+|default\s+\S+|\w+\s*=(?![=?!]))"


def arithmetic(site: Site) -> Iterator[Finding]:
    for expression in site.expressions:
        yield from _without_a_value(expression)
        yield from _lost_in_division(
            expression.config,
            expression.knob,
            expression.bound,
            partial(expression.value, _REQUEST_MIB, _USAGE_KIB),
        )
    for config in site.configs.values():
        for knob in ("MEMORY", "RESERVED_MEMORY", "VM_MEMORY"):
            for name in macros_behind(config, knob):
                if "/" in (text := config.description(name, "STARTD") or "") and (tree := _parsed(text, config)):
                    yield from _lost_in_division(config, name, tree, value_of)
    yield from _dead_fallbacks(site.policy.config)


def _without_a_value(expression: Expression) -> Iterator[Finding]:
    """Names that lead nowhere have findings of their own."""
    knob = expression.knob
    if expression.lacking or expression.written == UNDEFINED_LITERAL or knob.startswith("SYSTEM_PERIODIC_RELEASE"):
        return
    for usage_kib, state in ((None, "whose usage has not been reported yet"), (1000 * 1024, "that has used 1,000 MiB")):
        value = expression.value(2048, usage_kib)
        if not isinstance(value, int | float) and (
            value is not UNDEFINED or is_of_type(knob, "size") or var.USAGE_KIB in variables(expression.bound)
        ):
            effect = "gives no size" if is_of_type(knob, "size") else "is neither true nor false"
            fix = "Check each function's arguments, and that each branch gives a value."
            if isinstance(expression.value(2048, 1000 * 1024), int | float):
                fix = "Guard each figure of usage that it reads, as in `MemoryUsage =!= UNDEFINED && ...`."
            severity = WARNING if value is UNDEFINED and not is_of_type(knob, "size") else ERROR
            example = f"For a job of 2,048 MiB {state}, it is {value}."
            yield found_in(
                expression.config,
                knob,
                "can-be-undefined",
                f"{knob} {effect} for some jobs.",
                example,
                fix,
                about="Usage|SetSize",
                severity=severity,
            )
            return


def _lost_in_division(config: Config, knob: str, tree: Expr, value: Callable[[Expr], Value]) -> Iterator[Finding]:
    """Dividing by a step and multiplying by it again is rounding, and is meant."""
    parts = [node for node in nodes(tree) if isinstance(node, Apply)]
    factors = [value(operand) for node in parts if node.name == "*" for operand in node.operands]
    for node in (node for node in parts if node.name == "/"):
        top, bottom = map(value, node.operands)
        if not (type(top) is int and type(bottom) is int and bottom and top % bottom) or bottom in factors:
            continue
        if abs(top % bottom) < _NOTABLE_SHARE * abs(top):
            continue
        exact = _replaced(tree, node, apply("/", apply("real", node.operands[0]), node.operands[1]))
        before, after = value(tree), value(exact)
        is_size = type(before) in (int, float) and isinstance(after, int | float)
        is_constant = not variables(node) and isinstance(before, bool)
        if is_constant or (abs(after - before) > max(_NOTABLE_SHARE * abs(after), 1) if is_size else before != after):  # type: ignore[operator, arg-type]
            example = f"`{top} / {bottom}` is {value(node)}, not {top / bottom:.3g}"
            example += f", so the result is {before} and not {after:.6g}." if is_size else "."
            fix = f"Multiply first, or divide by a real number, as in `/ {bottom}.0`."
            yield found_in(
                config, knob, "integer-division", "A division of integers drops its remainder.", example, fix, about="/"
            )
            return


def _replaced(tree: Expr, old: Expr, new: Expr) -> Expr:
    done = {old: new}
    for node in sorted((each for each in nodes(tree) if isinstance(each, Apply)), key=lambda each: each.depth):
        done.setdefault(node, Apply(node.name, tuple(done.get(operand, operand) for operand in node.operands)))
    return done[tree]


def _dead_fallbacks(config: Config) -> Iterator[Finding]:
    """In any line, since routes and transforms hold expressions too."""
    for name, setting in config.settings.items():
        if "?:" not in setting.raw:
            continue
        text = re.sub(r"\$\w*\([^()]*\)", "Macro", config.description(name, daemon_of(name)) or "")
        lines = [re.sub(_LEAD_OF_LINE, "", line, flags=re.IGNORECASE).rstrip(" ;") for line in text.splitlines()]
        trees = filter(None, (_parsed(each, config) for each in [text, *lines]))
        for node in (node for tree in trees for node in nodes(tree)):
            match node:
                case Apply("?:", (Literal(value), fallback)) if value is not UNDEFINED:
                    message = f"`?:` binds tighter than arithmetic, so {excerpt(unparse(fallback))} is never reached."
                    example = f"HTCondor reads {excerpt(unparse(node))} as one operand, which is always {value}."
                    yield finding(
                        "dead-fallback",
                        name,
                        setting.place,
                        message,
                        example,
                        "Put brackets around all of the left side.",
                    )


def _parsed(text: str, config: Config) -> Expr | None:
    try:
        return parse(text, config.release.version)
    except InputError:
        return None
