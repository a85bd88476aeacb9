"""The parts of a change whose effect a replay only assumes. What both sides assume alike is no part of it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.tree import terms
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.figures import listed
from slotwise.policy.knobs import ROLE_OF_DAEMON, knob_named, readers_of
from slotwise.policy.policy import Policy
from slotwise.policy.roles import missing_roles
from slotwise.policy.statements import Scope
from slotwise.policy.unmodelled import Omitted, unmodelled_changes
from slotwise.studies.checks.names import meant_attribute, misspelt_knobs
from slotwise.studies.simulation import Simulation

NOT_MODELLED, TAKEN_AS_TRUE, UNDEFINED, NO_CONFIG = (
    "not modelled",
    "taken as true",
    "reads what the inputs lack",
    "today's value is assumed",
)
_MATCHING_KNOB = re.compile(r"(\w+_)?START(_EXPR)?|APPEND_REQ\w+|NEGOTIATOR_SLOT_CONSTRAINT|SUBMIT_REQUIREMENT_\w+")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_NAME = re.compile(r"([A-Za-z_]\w*)\s*(\()?")
_LONGEST_LINE, _MOST_NAMED_LINES = 120, 3


class Unsettled(NamedTuple):
    knob: str
    """Empty for what is no assignment, such as a `use` line."""
    kind: str
    clause: str
    """For a verdict."""
    next_step: str
    """What would settle it."""

    def __str__(self) -> str:
        return f"{self.clause[0].upper()}{self.clause[1:]}. {self.next_step}."


def unsettled(today: Simulation, proposal: Simulation) -> list[Unsettled]:
    before, after = today.policy.under(proposal.policy.release), proposal.policy
    changes, misspelt = before.diff(after), misspelt_knobs(after)
    found = [_not_modelled(each, misspelt) for each in unmodelled_changes(before, after, changes)]
    found += [
        Unsettled(knob, NOT_MODELLED, clause, "Give the jobs as they were submitted, or try the change on a few")
        for knob, clause in proposal.intake.unfollowed
        if (knob, clause) not in today.intake.unfollowed
    ]
    left_out = {each.knob for each in found}
    modelled = {name: texts for name, texts in changes.items() if "." not in name and name not in left_out}
    found += _open_clauses(today, proposal, modelled)
    found += _without_config(before, [name for name in modelled if knob_named(name)])
    return list(dict.fromkeys(found))


def named(lines: Sequence[Unsettled]) -> str:
    """For a verdict. The cautions have them all."""
    clauses = [each.clause for each in lines[:_MOST_NAMED_LINES]]
    if len(lines) > len(clauses):
        clauses.append(f"and the cautions name {len(lines) - len(clauses):,} more")
    return "; ".join(clauses)


def _not_modelled(omitted: Omitted, misspelt: dict[str, str]) -> Unsettled:
    line = excerpt(omitted.line, _LONGEST_LINE)
    if meant := misspelt.get(omitted.knob.rpartition(".")[2]):
        clause = f"HTCondor has no knob `{omitted.knob}`, and ignores that line"
        return Unsettled(omitted.knob, NOT_MODELLED, clause, f"You may have meant `{meant}`")
    next_step = "Try that line on a few machines, and compare the rest without it"
    return Unsettled(omitted.knob, NOT_MODELLED, f"{line} is not replayed: {omitted.reason}", next_step)


def _open_clauses(
    today: Simulation, proposal: Simulation, changes: dict[str, tuple[str | None, str | None]]
) -> Iterator[Unsettled]:
    """Each clause that comes or goes with the change, and that reads something which the inputs lack."""
    told: set[tuple[str, str]] = set()
    for side, other, position in ((proposal, today, 1), (today, proposal, 0)):
        lacking, advertised = {name.lower(): name for name in side.lacking}, _advertised(side.policy)
        for knob in (knob for knob in changes if knob_named(knob) or knob in advertised):
            is_matching = bool(_MATCHING_KNOB.fullmatch(knob))
            own, others = (_clauses(changes[knob][at], is_matching) for at in (position, 1 - position))
            for clause in (clause for clause in own if clause not in others):
                names = [lacking[name] for name in _names_read(clause, side.policy) if name in lacking]
                if untold := {(knob, name.lower()) for name in names} - told:
                    told |= untold
                    yield _open_clause(knob, clause, names, is_matching, side is proposal)
        # Other machines, other jobs or another release can leave a clause open on one side alone.
        known = {name.lower() for name in other.taken_as_true} | {name for _, name in told}
        if names := sorted(name for name in side.taken_as_true if name.lower() not in known):
            whose = "the proposal" if side is proposal else "today's side"
            clause = f"a clause that reads {_quoted(names)} is taken as true for {whose} alone"
            yield Unsettled("", TAKEN_AS_TRUE, clause, _how_to_settle(names))


def _open_clause(knob: str, clause: str, names: list[str], is_matching: bool, is_new: bool) -> Unsettled:
    subject = f"{excerpt(clause, _LONGEST_LINE)} in {'' if is_new else 'the present '}`{knob}`"
    effect = "is only taken as true" if is_matching else "cannot be worked out"
    sentence = f"{subject} {effect}, since the inputs lack {_quoted(names)}"
    return Unsettled(knob, TAKEN_AS_TRUE if is_matching else UNDEFINED, sentence, _how_to_settle(names))


def _how_to_settle(names: list[str]) -> str:
    if meant := next(filter(None, map(meant_attribute, names)), None):
        return f"You may have meant `{meant}`: on a real pool a misspelt attribute is UNDEFINED"
    if attributes := [name for name in names if not name.endswith("()")]:
        return f"Check the spelling, or give machines or jobs that have {_quoted(attributes)}"
    return "Try it on a few machines"


def _quoted(names: list[str]) -> str:
    return listed([f"`{name}`" for name in names])


def _clauses(text: str | None, is_matching: bool) -> list[str]:
    """The parts that act each by itself: all must hold for a match, and any one sets off a rule."""
    try:
        return [unparse(term) for term in terms("&&" if is_matching else "||", parse(text))] if text else []
    except InputError:  # A transform has a command on each line.
        return (text or "").splitlines()


def _advertised(policy: Policy) -> set[str]:
    """The macros that become attributes of slots or jobs."""
    lists = (setting.raw for name, setting in policy.config.settings.items() if name.endswith(("_ATTRS", "_EXPRS")))
    return set(re.findall(r"\w+", " ".join(lists).upper()))


def _names_read(clause: str, policy: Policy) -> list[str]:
    """In lower case, and through the attributes that the config defines. A function's name ends in `()`."""
    names: list[str] = []
    texts, advertised = [clause], _advertised(policy)
    for text in texts:
        for word, bracket in _NAME.findall(_STRING.sub("", text)):
            if (name := word.lower() + ("()" if bracket else "")) not in names:
                names.append(name)
                if word.upper() in advertised:
                    texts.append(policy.config.description(word) or "")
    return names


def _without_config(today: Policy, knobs: list[str]) -> Iterator[Unsettled]:
    for role in missing_roles(today):
        for knob in (knob for knob in knobs if role in map(ROLE_OF_DAEMON.get, readers_of(knob))):
            clause = f"today's `{knob}` is assumed, since no config of {Scope(role)} was given"
            yield Unsettled(knob, NO_CONFIG, clause, f"Add one, as in `--config {role}=PATH`")
