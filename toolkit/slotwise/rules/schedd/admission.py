"""SUBMIT_REQUIREMENT_*: the tests that a job must pass, once transformed, to enter the queue."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    UNDEFINED_LITERAL,
    Apply,
    Attribute,
    Expr,
    Literal,
    all_of,
    apply,
    holds,
    names_in_scope,
    rewritten,
    terms,
    variables,
)
from slotwise.classad.values import as_truth
from slotwise.errors import InputError, Place
from slotwise.policy.config import Config
from slotwise.rules.schedd.transforms import settled
from slotwise.rules.submit.memory import SCHEDD, names_in

_SCOPES = {"job": "target", "schedd": "my"}


class Admission(NamedTuple):
    passes: Expr
    """TRUE or FALSE, unless that depends on a symbol."""
    objection: str | None
    """What the user is told."""
    assumed: frozenset[str]
    """What cannot be known, and for which a clause is taken as true."""


@dataclass(frozen=True)
class SubmitRequirement:
    """The schedd is MY, and the job is TARGET."""

    knob: str = field(compare=False)
    place: Place = field(compare=False)
    test: Expr
    reason: Expr | None = field(compare=False)
    is_warning: bool

    def tried(self, job: Ad, known: Set[str] | None = None) -> Admission:
        """Even a warning refuses a job if it is UNDEFINED.

        `known` is all that a table gives, which may leave attributes out. A clause is then open too if it reads
        nothing else, or is UNDEFINED for want of one.
        """
        judged: list[Expr] = []
        assumed: set[str] = set()
        for clause in terms("&&", self.test):
            value, unknowable = settled(clause, job, {})
            of_schedd = {name for name in names_in_scope([clause], "my") if name not in job}
            read = names_in_scope([clause], "", "target")
            is_open = known is not None and read - known and (value == UNDEFINED_LITERAL or not read & known)
            assumed |= unknowable | of_schedd
            if not (unknowable or of_schedd or is_open):
                judged.append(value)
        test = all_of(*judged)
        passes = reduced(holds(apply("||", test, apply("!", test)) if self.is_warning else test), {})
        truth = True if variables(test) else as_truth(value_of(test))
        objection = None if truth is True else f"{self.knob} is neither true nor false"
        if truth is False:
            reason = value_of(self.reason, {}, job) if self.reason else None
            objection = f"{self.knob} is not met" + (
                f": {reason.strip().rstrip('.')}" if isinstance(reason, str) else ""
            )
        return Admission(passes, objection, frozenset(assumed))


def read_submit_requirements(config: Config) -> tuple[list[SubmitRequirement], list[str]]:
    """The rules in the order in which they are tested, and a sentence on each that the schedd ignores."""
    names = [name for name in names_in(config, "SUBMIT_REQUIREMENT_NAMES", SCHEDD) if name != "NAMES"]
    rules, ignored = [], []
    for knob in (f"SUBMIT_REQUIREMENT_{name}" for name in names):
        try:
            test = config.tree(knob, SCHEDD)
        except InputError as error:
            ignored.append(f"The schedd ignores {knob}, and so does this result: {error}")
            continue
        if test is None:
            ignored.append(f"The schedd ignores {knob}, and so does this result: it is not defined.")
        else:
            is_warning = config.release.version >= (8, 7, 4) and config.boolean(f"{knob}_IS_WARNING")
            rules.append(
                SubmitRequirement(knob, config.place(knob), rewritten(test, _scoped), _reason(config, knob), is_warning)
            )
    return rules, ignored


def _reason(config: Config, knob: str) -> Expr | None:
    try:
        reason = config.tree(f"{knob}_REASON", SCHEDD)
    except InputError:  # The schedd then gives its stock message.
        return None
    return reason and rewritten(reason, _scoped)


def _scoped(tree: Expr) -> Expr | None:
    """JOB.x and SCHEDD.x are other names for TARGET.x and MY.x here."""
    match tree:
        case Apply("." | "[]", (Attribute(owner, ""), Literal(str(name)))) if owner.lower() in _SCOPES:
            return Attribute(name, _SCOPES[owner.lower()])
    return None
