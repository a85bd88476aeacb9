"""Names that lead nowhere."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from slotwise.classad.functions import is_known
from slotwise.classad.tree import Apply, Attribute, nodes
from slotwise.classad.unparser import unparse
from slotwise.errors import Place, excerpt
from slotwise.model.spelling import MEMORY_ATTRIBUTES, assignments_of, meant_attribute, misspelt_knobs
from slotwise.policy.config import Config
from slotwise.policy.knobs import (
    ROLE_OF_DAEMON,
    canonical,
    daemon_of,
    default_of,
    is_of_type,
    knob_named,
    memory_knobs,
    split_prefix,
)
from slotwise.policy.macros import names_without_default
from slotwise.policy.table import HOST_FACTS
from slotwise.policy.unmodelled import OTHER_ROLE, Omitted, omissions
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import ERROR, NOTE, WARNING, Finding, Untried, finding
from slotwise.studies.check.site import Expression, Site, found_in, macros_behind
from slotwise.studies.check.values import configs_by_class

_FUNCTIONS = ("quantize", "ifthenelse", "ceiling", "floor", "round", "isundefined", "int", "real", "max", "min", "pow")


def names(site: Site) -> Iterator[Finding | Untried]:
    for config in configs_by_class(site):
        for knob in memory_knobs():
            yield from _unset_macros(config, knob)
    yield from _wrongly_named(site)
    for expression in site.expressions:
        yield from _in_expression(expression)
    for omission in omissions(site.policy):
        knob = re.split(r"\s*=", omission.line)[0]
        if omission.reason.startswith(OTHER_ROLE):
            yield _in_other_role(site.any_config, omission)
        else:
            message = f"{omission.lead}: {omission.reason}."
            yield finding(
                "not-modelled",
                knob,
                omission.place,
                message,
                f"The line is {excerpt(omission.line)}.",
                "Results leave this line out, so judge its effect yourself.",
            )


def _in_other_role(config: Config, omission: Omitted) -> Finding | Untried:
    knob, machines = omission.knob, omission.reason.removeprefix(OTHER_ROLE)
    message, example = f"The line has no effect here: {omission.reason}.", f"{excerpt(omission.line)} is never read."
    found = finding("wrong-role", knob, omission.place, message, example, f"Move it to the config of {machines}.")
    if any(own := config.place(knob)) and config.raw(knob) != default_of(knob, config.release):
        return replace(found, severity=WARNING, fix=f"Take it out. The line that counts is at {own}.")
    harmless = replace(found, severity=NOTE, fix=f"Leave it or take it out. On {machines} it would do harm.")
    # Its macros may be set only where it stands now.
    daemons = (daemon for daemon in ROLE_OF_DAEMON if config.place(knob, daemon) == omission.place)
    text = next((config.description(knob, daemon) for daemon in daemons), omission.line.partition(" = ")[2])
    return Untried(found, remedies.moving(knob, text or "", omission.place, ROLE_OF_DAEMON[daemon_of(knob)]), harmless)


def _unset_macros(config: Config, knob: str) -> Iterator[Finding | Untried]:
    daemon = daemon_of(knob)
    for holder in macros_behind(config, knob):
        place = config.place(holder, daemon)
        for macro in (
            names_without_default(config.raw(holder, daemon) or "") if place.line or holder in config.settings else ()
        ):
            if config.raw(macro, daemon) is None and macro.upper() not in (*config.settings, "DOLLAR"):
                meant = difflib.get_close_matches(macro.upper(), [*HOST_FACTS, *config.settings], 1, 0.75)
                example = f"{knob} comes to {excerpt(config.description(knob) or '')}."
                fix = f"You may have meant $({meant[0]})." if meant else f"Define {macro}, or write $({macro}:default)."
                message = f"$({macro}) is not set, so HTCondor leaves it out."
                found = finding("unknown-name", holder, place, message, example, fix, ERROR if meant else WARNING)
                yield Untried(found, remedies.respelling(macro, meant[0], place)) if meant else found


def _wrongly_named(site: Site) -> Iterator[Finding | Untried]:
    meant_by_name = misspelt_knobs(site.policy)
    for each in assignments_of(site.policy):
        prefix, name = split_prefix(each.name.upper())
        example = f"{excerpt(f'{each.name} = {each.value}')} changes nothing."
        if canonical(name) != name:
            fix = f"In a config file, write {canonical(name)}."
            yield finding(
                "installer-name", name, each.place, "Only the Windows installer reads this name.", example, fix
            )
        elif knob := knob_named(name):
            if (
                prefix in ("STARTD", "SCHEDD", "NEGOTIATOR", "SUBMIT", "STARTER")
                and "memory" in knob.bears_on
                and prefix not in (knob.daemon, knob.also_read_by)
            ):
                message = f"Only the {knob.daemon} subsystem reads {name}."
                fix = f"Write {knob.daemon}.{name}, or no prefix."
                found = finding("wrong-role", each.name, each.place, message, example, fix)
                yield Untried(found, remedies.renaming(each.name, f"{knob.daemon}.{name}", each.place))
        elif meant := meant_by_name.get(name):
            message = "HTCondor has no such knob, and nothing reads it."
            found = finding("unknown-name", name, each.place, message, example, f"You may have meant {meant}.")
            yield Untried(found, remedies.renaming(each.name, f"{prefix}.{meant}".lstrip("."), each.place))


def _in_expression(expression: Expression) -> Iterator[Finding | Untried]:
    knob, config, lacking = expression.knob, expression.config, {name.lower() for name in expression.lacking}

    def found(code: str, word: str, message: str, fix: str, severity: str = "") -> Finding:
        example = f"For a job of 2,048 MiB that uses 4,096, {knob} is {expression.value(2048, 4096 * 1024)}."
        return found_in(config, knob, code, message, example, fix, about=rf"\b{re.escape(word)}\b", severity=severity)

    def respelt(code: str, word: str, message: str, fix: str, old: str, new: str) -> Untried:
        untried = found(code, word, message, fix)
        return Untried(untried, remedies.respelling(old, new, Place(untried.file, untried.line)))

    for node in nodes(expression.written):
        if (
            isinstance(node, Apply)
            and node.name.isidentifier()
            and not is_known(node.name)
            and node.name not in ("neg", "pos")
        ):
            message = f"There is no function `{node.name}`."
            if meant := next(iter(difflib.get_close_matches(node.name, _FUNCTIONS, 1)), None):
                yield respelt("unknown-name", node.name, message, f"You may have meant {meant}.", node.name, meant)
            else:
                yield found("unknown-name", node.name, message, "Use one of HTCondor's built-in functions.")
        if not isinstance(node, Attribute) or (name := node.name.lower()) not in lacking:
            continue
        own, other = (
            (expression.target, expression.my) if node.scope == "target" else (expression.my, expression.target)
        )
        if name in own or (name in other and not node.scope):
            continue
        if name in other:
            right = f"{'MY' if node.scope == 'target' else 'TARGET'}.{node.name}"
            message = f"`{unparse(node)}` looks in the wrong ad: the attribute is in the other one."
            yield respelt("wrong-ad", node.name, message, f"Write `{right}`.", unparse(node), right)
        elif name in MEMORY_ATTRIBUTES:
            fix = (
                "Use RequestMemory or MemoryProvisioned."
                if "PERIODIC" in knob.upper()
                else "Use the slot's own attributes."
            )
            yield found("wrong-ad", node.name, f"`{node.name}` is in an ad that {knob} does not see.", fix)
        elif config.raw(node.name, daemon_of(knob)) is not None and node.name.isupper():
            message, macro = f"`{node.name}` is a macro, not an attribute.", f"$({node.name})"
            yield respelt("unknown-name", node.name, message, f"Write {macro}.", node.name, macro)
        elif meant := meant_attribute(name):
            message = f"There is no attribute `{node.name}`."
            yield respelt("unknown-name", node.name, message, f"You may have meant {meant}.", node.name, meant)
        elif is_of_type(knob, "size") and not isinstance(expression.value(), int | float):
            message = f"Neither HTCondor nor the inputs give an attribute `{node.name}`."
            yield found(
                "unknown-name", node.name, message, f"Check its spelling, or write `({node.name} ?: 0)`.", WARNING
            )
        elif expression.is_limit and "mem" in name:
            message = f"The inputs lack `{node.name}`, so this limit is checked without it."
            yield found("unknown-name", node.name, message, "Give a history whose jobs have that attribute.", NOTE)
