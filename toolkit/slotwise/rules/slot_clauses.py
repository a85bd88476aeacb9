"""What a site adds to a slot's Requirements beside START, from HTCondor 25.10 on."""

import re
from contextlib import suppress

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, Apply, Attribute, Expr, Literal, all_of, apply, terms
from slotwise.errors import InputError
from slotwise.policy.config import Config

_ALWAYS_THERE = ("start", "withinresourcelimits")
_IS_DYNAMIC = apply("=?=", Attribute("DynamicSlot", "my"), TRUE)


def with_clauses(config: Config, slot_type: int, start: Expr) -> Expr:
    """START, and each clause that the slot's Requirements join to it."""

    def own(knob: str) -> str:
        specific = f"SLOT_TYPE_{slot_type}_{knob}"
        return specific if config.text(specific, "STARTD") else knob

    def listed(knob: str) -> list[Expr]:
        names = (config.text(own(knob), "STARTD") or "").replace(",", " ").split()
        trees = (config.tree(own(name), "STARTD") for name in names if name.lower() not in _ALWAYS_THERE)
        return [tree for tree in trees if tree]  # The startd passes over a name that is not set.

    clauses = [
        *_health(config),
        *listed("SLOT_REQUIREMENTS_CLAUSES"),
        start,
        *map(_on_whole_slots, listed("PSLOT_REQUIREMENTS_CLAUSES")),
        *map(_on_dynamic_slots, listed("DSLOT_REQUIREMENTS_CLAUSES")),
    ]
    return start if len(clauses) == 1 else all_of(*clauses)


def knob_behind(config: Config, clause: Expr) -> str:
    """The knob that one of those clauses comes from."""
    lists = (config.description(name) or "" for name in config.settings if name.endswith("_REQUIREMENTS_CLAUSES"))
    for name in re.findall(r"\w+", " ".join(lists)):
        with suppress(InputError):  # It differs between machines.
            tree = config.tree(name, "STARTD")
            if tree and clause in (*terms("&&", tree), _on_whole_slots(tree), _on_dynamic_slots(tree)):
                return name
    return "STARTD_HEALTH_EXPRS" if clause in _health(config) else "START"


def _on_whole_slots(clause: Expr) -> Expr:
    return apply("||", _IS_DYNAMIC, clause)


def _on_dynamic_slots(clause: Expr) -> Expr:
    return apply("||", apply("!", _IS_DYNAMIC), clause)


def _health(config: Config) -> list[Expr]:
    """An expression that is UNDEFINED does not count, and a list that does not parse is ignored."""
    try:
        tests = parse(f"{{{config.text('STARTD_HEALTH_EXPRS') or ''}}}", config.release.version)
    except InputError:
        return []
    if not (isinstance(tests, Apply) and tests.operands):
        return []
    return [apply("!=", apply("min", Apply("{}", (*tests.operands, Literal(1)))), Literal(0))]
