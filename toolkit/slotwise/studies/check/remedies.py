"""Fixes as edits of a policy, so that each can be tried before it is offered."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from slotwise.errors import InputError, Place
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, Conditional, Include, Scope, Statement
from slotwise.policy.unmodelled import omissions

Edit = Callable[[Policy], Policy]


def setting(knob: str, text: str) -> Edit:
    return lambda policy: policy.overridden({knob: text})


def adding(lines: str) -> Edit:
    def edit(policy: Policy) -> Policy:
        added = Policy.parse(lines, policy.release)
        if left_out := omissions(added):
            raise InputError(left_out[0].reason, "Write its lines yourself")
        return replace(policy, statements=(*policy.statements, *added.statements))

    return edit


def respelling(old: str, new: str, place: Place) -> Edit:
    """In the value of the line at `place`."""
    word = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)", re.IGNORECASE)
    return _rewriting(place, lambda line: replace(line, value=word.sub(lambda _: new, line.value)))


def revaluing(value: str, place: Place) -> Edit:
    return _rewriting(place, lambda line: replace(line, value=value))


def renaming(old: str, new: str, place: Place) -> Edit:
    return _rewriting(place, lambda line: replace(line, name=new) if line.name == old else line)


def moving(knob: str, text: str, place: Place, role: str) -> Edit:
    """To the end of a role's config."""

    def edit(policy: Policy) -> Policy:
        rest = _rewriting(place, lambda line: None if line.name.upper() == knob else line)(policy)
        return replace(rest, statements=(*rest.statements, Assignment(knob, text, scope=Scope(role))))

    return edit


def _rewriting(place: Place, rewrite: Callable[[Assignment], Assignment | None]) -> Edit:
    def one(statement: Statement) -> Statement | None:
        match statement:
            case Assignment() if statement.place == place:
                return rewrite(statement)
            case Conditional(_, then, otherwise):
                return replace(statement, then=each(then), otherwise=each(otherwise))
            case Include(statements=tuple() as included):
                return replace(statement, statements=each(included))
        return statement

    def each(statements: Iterable[Statement]) -> tuple[Statement, ...]:
        return tuple(filter(None, map(one, statements)))

    return lambda policy: replace(policy, statements=each(policy.statements))
