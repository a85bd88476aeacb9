"""SUBMIT_REQUIREMENT_*: the tests that a job must pass, once transformed, to enter the queue."""

from dataclasses import dataclass, field

from slotwise.classad.ad import Ad
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Apply, Attribute, Expr, Literal
from slotwise.classad.values import as_truth
from slotwise.errors import InputError, Place
from slotwise.policy.config import Config
from slotwise.rules.submit.memory import SCHEDD, names_in

_SCOPES = {"job": "target", "schedd": "my"}


@dataclass(frozen=True)
class SubmitRequirement:
    """The schedd is MY, and the job is TARGET."""

    knob: str = field(compare=False)
    place: Place = field(compare=False)
    test: Expr
    reason: Expr | None = field(compare=False)
    is_warning: bool

    def objection(self, job: Ad) -> tuple[str, bool] | None:
        """What the user is told, and whether the job is refused. Even a warning refuses if it is UNDEFINED."""
        truth = as_truth(value_of(self.test, {}, job))
        if truth is True:
            return None
        if truth is not False:
            return f"{self.knob} is neither true nor false", True
        reason = value_of(self.reason, {}, job) if self.reason else None
        told = f": {reason.strip().rstrip('.')}" if isinstance(reason, str) else ""
        return f"{self.knob} is not met{told}", not self.is_warning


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
            rules.append(SubmitRequirement(knob, config.place(knob), _scoped(test), _reason(config, knob), is_warning))
    return rules, ignored


def _reason(config: Config, knob: str) -> Expr | None:
    try:
        reason = config.tree(f"{knob}_REASON", SCHEDD)
    except InputError:  # The schedd then gives its stock message.
        return None
    return reason and _scoped(reason)


def _scoped(tree: Expr) -> Expr:
    """JOB.x and SCHEDD.x are other names for TARGET.x and MY.x here."""
    match tree:
        case Apply("." | "[]", (Attribute(owner, ""), Literal(str(name)))) if owner.lower() in _SCOPES:
            return Attribute(name, _SCOPES[owner.lower()])
        case Apply(name, operands):
            return Apply(name, tuple(map(_scoped, operands)))
    return tree
