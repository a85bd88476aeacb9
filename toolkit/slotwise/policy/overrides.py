"""The values of --set. The command applies them, and a report writes them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from slotwise.errors import InputError, excerpt
from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, Assignment, Statement

_OVERRIDE = re.compile(r"(?s)\s*(?:execute:(?P<machine_class>[^=]+):)?(?P<knob>[^=]*?)\s*=(?P<text>.*)")


def with_overrides(policy: Policy, overrides: Iterable[str]) -> Policy:
    """Each is KNOB=TEXT, or execute:CLASS:KNOB=TEXT for one class of machines."""
    done = set()
    for override in overrides:
        if not (found := _OVERRIDE.fullmatch(override)):
            raise InputError(f"{excerpt(override)} has no `=`", "Write 'KNOB=TEXT'")
        name, machine_class = knob_set_by(policy, found["knob"]), found["machine_class"]
        if (machine_class, name) in done:
            raise InputError(f"{excerpt(name)} is set twice", "Keep the one that you mean")
        done.add((machine_class, name))
        policy = policy.updated(where=machine_class, **{name: found["text"].strip()})
    return policy


def knob_set_by(policy: Policy, knob: str) -> str:
    """Where a line such as STARTD.MEMORY would win over MEMORY, that is the one."""
    added = policy.overridden({knob.upper(): ""}).statements[-1]
    assert isinstance(added, Assignment)
    return added.name


def as_override(statement: Assignment) -> str:
    machine_class = statement.scope.machine_class
    prefix = f"execute:{machine_class}:" if machine_class else ""
    return f"{prefix}{statement.name}={statement.value}"


def lines_after(base: Policy, policy: Policy) -> list[Assignment] | None:
    """What turns one policy into the other, if --set can say it."""
    added: tuple[Statement, ...] = policy.statements[len(base.statements) :]
    lines = [each for each in added if isinstance(each, Assignment) and each.value.isprintable()]
    try:
        again = with_overrides(base, map(as_override, lines))
    except InputError:
        return None
    is_same = (again.statements, again.execute_classes) == (policy.statements, policy.execute_classes)
    return lines if is_same else None


def overruled(policy: Policy, baseline: Policy, grid: Mapping[str, Sequence[str]]) -> list[str]:
    """The knobs that --set changed for the whole pool, and whose every value in a sweep takes no notice of that."""
    lines = (each for each in policy.statements if isinstance(each, Assignment) and each not in baseline.statements)
    changed = {each.name for each in lines if not each.place.file and each.scope == POOL}
    return [
        knob
        for knob, texts in grid.items()
        if knob_set_by(policy, knob) in changed and f"({knob.upper()}" not in " ".join(texts).upper()
    ]
