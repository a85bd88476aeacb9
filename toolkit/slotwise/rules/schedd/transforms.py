"""JOB_TRANSFORM_*: the schedd's edits to a job on its way into the queue."""

import re
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from slotwise.classad.ad import Ad, as_tree
from slotwise.classad.binding import ABSENT, bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.scopes import CLOCK_NAME
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    TRUE,
    UNDEFINED_LITERAL,
    Apply,
    Attribute,
    Expr,
    Literal,
    Record,
    apply,
    holds,
    if_then_else,
    names_in_scope,
    substituted,
    variables,
)
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED
from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.policy.macros import KEPT_DOLLAR
from slotwise.rules.script import Line, Script, script_lines
from slotwise.rules.submit.memory import SCHEDD, names_in

JobAd: TypeAlias = MutableMapping[str, Expr]
"""Keys are lower case. Temporary macros outlast their transform, so they are kept here too, as strings."""

MACRO_PREFIX = "$"
ALIAS_PREFIX = "symbol__"
"""Macros are text, so a symbol goes into one under such a name, which the ad then defines."""
SYMBOLS_TEXT = "a symbol's text"
_OPEN_PREFIX = MACRO_PREFIX + "?"
"""Marks an attribute whose value rests on what cannot be known, and holds the name of that."""

_HEADER = re.compile(r"\s*(name|universe|requirements|transform)(?:\s+(?![=:\s])(.*)|\s*)", re.IGNORECASE)
_COMMAND = re.compile(
    r"(set|default|evalset|evalmacro|copy|rename|delete)\s+(/.*?(?<!\\)/[a-zA-Z]*|\S+?)[,=]?(?:\s+(?:[,=]\s+)?(.*))?",
    re.IGNORECASE | re.DOTALL,
)
_IS_DEFINED = re.compile(r"(?:\bdefined\s+|\$\((?=[\w.]+:))my\.(\w+)")
_UNIT = re.compile(r'([^"]*?\b[0-9]+)\s*[KMGT]i?B?\b', re.IGNORECASE)
_MOST_STOPS = 20
_BUILT_IN_MACROS = {"islinux": "1", "iswindows": "0", "iscluster": "0", "latemat": "0", "step": "0", "row": "0"}
_OLD_COMMANDS = {"copy_": "COPY", "delete_": "DELETE", "set_": "SET", "eval_set_": "EVALSET"}


@dataclass(frozen=True)
class Transform:
    """Two are equal if they do the same, whatever their names."""

    knob: str = field(compare=False)
    place: Place = field(compare=False)
    requirements: Expr
    commands: tuple[str, ...]
    knobs_read: tuple[tuple[str, str | None], ...]
    """The config's macros that the commands read, with their texts."""


class Effect(NamedTuple):
    applies: Expr
    """TRUE or FALSE, unless that depends on a symbol."""
    edited: list[str]
    """The attributes, as the transform spells them."""
    skipped: list[str]
    """A sentence on each command that the schedd passed over."""
    failure: str | None
    """Why the transform broke off, which makes the submission fail."""
    assumed: frozenset[str]
    """What it consults that cannot be known, such as `usermap()`. The job keeps what would depend on that."""


def read_transforms(config: Config) -> tuple[list[Transform], list[str]]:
    """The transforms in the order in which they apply, and a sentence on each that the schedd ignores."""
    names = [name for name in names_in(config, "JOB_TRANSFORM_NAMES", SCHEDD) if name.upper() != "NAMES"]
    transforms, ignored, takes_classads = [], [], config.release.reads_classad_transforms
    for knob in (f"JOB_TRANSFORM_{name}" for name in names):
        try:
            transforms.append(read_transform(config, knob, "JOB_TRANSFORM_NAMES", takes_classads))
        except InputError as error:
            ignored.append(f"The schedd ignores {knob}, and so does this result: {error}")
    return transforms, ignored


def read_transform(
    config: Config, knob: str, names_knob: str, takes_classads: bool, ad: Record | None = None
) -> Transform:
    """One of those that `names_knob` lists, or one `ad` of a knob that holds several.

    Raises InputError where the daemon ignores it.
    """
    text, place = (config.raw(knob, SCHEDD) or "").strip(), config.place(knob)
    if not text:
        raise InputError("it is not defined", "Define it, or drop it from the list", config.place(names_knob))
    if text.startswith("[") and not takes_classads:
        advice = "Write it as commands, such as `SET RequestMemory 2048`"
        raise InputError("this release no longer reads one that is written as a ClassAd", advice, place)
    requirements: Expr = TRUE
    kept = []
    try:
        for line in _converted(ad or config.tree(knob, SCHEDD)) if ad or text.startswith("[") else text.splitlines():
            header = _HEADER.fullmatch(line)
            if header is None:
                kept.append(line)
            elif header[1].lower() == "transform":
                break
            elif header[1].lower() == "requirements":
                if "$(" in re.sub(r'"[^"]*"', "", header[2] or ""):
                    raise InputError("macros are not expanded in its REQUIREMENTS", "Write their values there")
                requirements = parse(header[2] or "", config.release.version)
        commands = tuple(line.text for line in script_lines("\n".join(kept)))
    except InputError as error:
        raise InputError(error.cause, error.next_step, place) from None
    return Transform(knob, place, requirements, commands, _knobs_read(config, "\n".join(commands)))


def _knobs_read(config: Config, text: str) -> tuple[tuple[str, str | None], ...]:
    found: dict[str, str | None] = {}
    pending = [text]
    while pending:
        text = pending.pop()
        for name in re.findall(r"(?:\$\w*\(|\bdefined\s+)([\w.]+)", text):
            if name.upper() not in found:
                found[name.upper()] = raw = config.raw(name, SCHEDD)
                pending.append(raw or "")
    return tuple(sorted(found.items()))


def _converted(ad: Expr | None) -> Iterator[str]:
    """An old `[ set_X = ... ]` ad as commands. They run by kind, and in alphabetical order within a kind."""
    if not isinstance(ad, Record):
        raise InputError("it is not one ClassAd", "End it with its closing bracket")
    fields = {name.lower(): (name, tree) for name, tree in ad.fields}
    own = {name: tree for name, (_, tree) in fields.items() if name != "requirements"}
    if "requirements" in fields:
        yield f"REQUIREMENTS {unparse(_inlined(fields['requirements'][1], own, ('my', 'target')))}"
    for prefix, verb in _OLD_COMMANDS.items():
        for name, tree in (fields[key] for key in sorted(fields) if key.startswith(prefix)):
            subject = f"{verb} {name[len(prefix) :]}"
            if verb == "DELETE":
                yield subject
            elif verb != "COPY":
                yield f"{subject} {unparse(_inlined(tree, own, ()) if verb == 'EVALSET' else tree)}"
            elif isinstance(new_name := value_of(tree, own), str):
                yield f"{subject} {new_name}"


def _inlined(tree: Expr, own: dict[str, Expr], dropped_scopes: tuple[str, ...]) -> Expr:
    """The tree with the transform's own attributes filled in."""
    match tree:
        case Attribute(name, scope) if scope != "target" and name.lower() in own:
            others = {key: value for key, value in own.items() if key != name.lower()}
            return _inlined(own[name.lower()], others, dropped_scopes)
        case Attribute(name, scope) if scope in dropped_scopes:
            return Attribute(name)
        case Apply(name, operands):
            return Apply(name, tuple(_inlined(operand, own, dropped_scopes) for operand in operands))
    return tree


def settled(tree: Expr, job: Ad, schedd: Ad | None = None) -> tuple[Expr, frozenset[str]]:
    """A tree worked out as far as the job's symbols allow, and what it rests on that cannot be known.

    The job is MY, unless the schedd's ad is given.
    """
    ads = (job, {}) if schedd is None else (schedd, job)
    bound = bind(tree, *ads)
    absent = {each for each in variables(bound) if each.owner == ABSENT}
    outside = {each for each in absent if each.name.endswith("()") or each.name.lower() == CLOCK_NAME}
    marks = (job.get(_OPEN_PREFIX + name) for name in names_in_scope([tree]))
    result = reduced(bound, dict.fromkeys(absent - outside, UNDEFINED))
    unknowable = {each.name for each in variables(result) & outside} | {_as_macro(mark) for mark in marks if mark}
    if variables(bound) == absent:
        result = as_tree(value_of(tree, *ads))
    return result, frozenset(unknowable)


def leave_open(job: JobAd, names: Iterable[str]) -> None:
    """Mark attributes that the job has, and whose values its ad does not show."""
    job.update({_OPEN_PREFIX + name: Literal(name) for name in names if name not in job})


def open_attributes(job: Ad) -> set[str]:
    """Those whose values rest on what cannot be known."""
    return {name.removeprefix(_OPEN_PREFIX) for name in job if name.startswith(_OPEN_PREFIX)}


def apply_transform(config: Config, transform: Transform, job: JobAd) -> Effect:
    """Edit the job in place, if the transform applies. Where that depends on a symbol, so does each edit."""
    applies, assumed = settled(holds(transform.requirements), job)
    editor, failure = _Editor(config, job, applies, assumed), None
    for name in _IS_DEFINED.findall("\n".join(transform.commands).lower() if applies != FALSE else ""):
        if name not in ("requestmemory", "requestcpus") and variables(job.get(name, TRUE)):
            editor.steered_by |= {f"whether the job has {name}"}
    try:
        lines = [] if applies == FALSE or assumed else [Line(text, transform.place) for text in transform.commands]
        for command in editor.script.commands(lines):
            editor.carry_out(command.text)
    except InputError as error:
        failure = None if editor.steered_by else f"{transform.knob} fails: {error.cause}"
    for written in filter(None, map(_COMMAND.fullmatch, transform.commands if editor.steered_by else ())):
        editor.leave_open(written[2], editor.steered_by)
    skipped = [f"{transform.knob} skips {each}" for each in editor.skipped]
    return Effect(FALSE if assumed else applies, editor.edited, skipped, failure, frozenset(editor.assumed))


class _Editor:
    def __init__(self, config: Config, job: JobAd, applies: Expr, steered_by: frozenset[str]) -> None:
        self.config, self.job, self._applies = config, job, applies
        self.steered_by = steered_by
        """What cannot be known, and decides which commands run or what they say."""
        self.assumed = set(steered_by)
        self.edited: list[str] = []
        self.skipped: list[str] = []
        self.script = Script(config.release, self._lookup, self._define, self)

    def leave_open(self, name: str, causes: frozenset[str]) -> None:
        self.job[_OPEN_PREFIX + name.lower()] = Literal(min(causes))
        self.assumed |= causes

    def cannot_know(self, cause: str) -> None:
        self.steered_by |= {cause}

    def carry_out(self, text: str) -> None:
        command = _COMMAND.fullmatch(text)
        if not command or not (command[3] or command[1].lower() == "delete"):
            raise InputError(f"{excerpt(text)} is not a whole command", "Mend it")
        verb, name, steered_by = command[1].lower(), command[2], self.steered_by
        argument = self.script.expanded(command[3] or "")
        is_glued = any(word.lower() not in self.job for word in re.findall(rf"\w*{ALIAS_PREFIX}\w*", argument))
        if is_glued or any(ALIAS_PREFIX in quoted for quoted in argument.split('"')[1::2]):
            self.cannot_know(SYMBOLS_TEXT)
        if verb in ("copy", "rename", "default") and (mark := self.job.get(_OPEN_PREFIX + name.lower())):
            self.cannot_know(_as_macro(mark))
        if self.steered_by != steered_by and verb != "evalmacro":  # The doubt is about this command alone.
            self.leave_open(argument.strip() if verb in ("copy", "rename") else name, self.steered_by)
            self.steered_by = steered_by
        elif verb in ("copy", "rename", "delete"):
            for old, new in self._pairs(name, argument.strip()):
                self._move(verb, old, new)
        elif verb != "default" or name.lower() not in self.job or variables(self.job[name.lower()]):
            self._assign(verb, name, argument)

    def _assign(self, verb: str, name: str, argument: str) -> None:
        if verb.startswith("eval") and (unit := _UNIT.match(argument)):  # These commands stop reading at a unit.
            self.skipped.append(f"the unit in {excerpt(f'{verb.upper()} {name} {argument}')}.")
            argument = unit[1]
        try:
            tree = (_leading_expression if verb.startswith("eval") else parse)(argument, self.config.release.version)
        except InputError as error:
            self.skipped.append(f"`{verb.upper()} {name}`: {error}")
            return
        tree, unknowable = settled(tree, self.job) if verb.startswith("eval") else (tree, frozenset())
        if verb == "evalmacro":
            self.steered_by |= unknowable
            self._define(name, self._text(tree), Place())
        elif unknowable or self.steered_by:
            self.leave_open(name, unknowable | self.steered_by)
        elif verb == "default" and name.lower() in self.job:
            self._set(name, apply("?:", self.job[name.lower()], tree))
        else:
            self._set(name, tree)

    def _pairs(self, name: str, new_name: str) -> list[tuple[str, str]]:
        if not name.startswith("/"):
            return [(name, new_name)]
        try:
            pattern = re.compile(name[1 : name.rindex("/")], re.IGNORECASE)
            found = (
                pattern.search(key) for key in sorted(self.job) if not key.startswith((MACRO_PREFIX, ALIAS_PREFIX))
            )
            return [(each.string, each.expand(new_name.replace("\\0", "\\g<0>"))) for each in found if each]
        except re.error as error:
            self.skipped.append(f"{excerpt(name)}: {error}.")
            return []

    def _move(self, verb: str, old: str, new: str) -> None:
        if verb != "delete" and not re.fullmatch(r"[A-Za-z_]\w*", new):
            self.skipped.append(f"`{verb.upper()} {old}`: {excerpt(new)} is not a name.")
        elif tree := self.job.get(old.lower()):
            if verb != "copy":
                self._set(old, None)
            if verb != "delete":
                self._set(new, tree)

    def _set(self, name: str, tree: Expr | None) -> None:
        self.edited.append(name)
        if self._applies == TRUE:
            self.job.pop(_OPEN_PREFIX + name.lower(), None)
        if self._applies != TRUE:
            old = self.job.get(name.lower(), UNDEFINED_LITERAL)
            self.job[name.lower()] = if_then_else(self._applies, tree or UNDEFINED_LITERAL, old)
        elif tree is None:
            del self.job[name.lower()]
        else:
            self.job[name.lower()] = tree

    def _text(self, tree: Expr) -> str:
        self.job.update({ALIAS_PREFIX + each.name.lower(): each for each in variables(tree)})
        return _as_macro(substituted(tree, lambda each: Attribute(ALIAS_PREFIX + each.name)))

    def _define(self, name: str, text: str, _place: Place) -> None:
        self.job[MACRO_PREFIX + name.lower()] = Literal(text)

    def _lookup(self, name: str) -> str | None:
        key = name.lower()
        if macro := self.job.get(MACRO_PREFIX + key):
            return _as_macro(macro)
        if key.startswith("my.") and (mark := self.job.get(_OPEN_PREFIX + key[3:])):
            self.cannot_know(_as_macro(mark))
        if key.startswith("my.") and (tree := self.job.get(key[3:])):
            # condor_submit brackets the user's Requirements, and our trees keep no brackets.
            return f"({self._text(tree)})" if key == "my.requirements" else self._text(tree)
        text = _BUILT_IN_MACROS.get(key) or self.config.raw(name, SCHEDD)
        if text and KEPT_DOLLAR in text:
            self.cannot_know(f"the schedd's {name.upper()}")
        return text

    def evaluated(self, text: str) -> str:
        """$EVAL, which reads the job's ad. What is no expression stays as it is."""
        try:
            tree, unknowable = settled(parse(text, self.config.release.version), self.job)
        except InputError:
            return text
        self.steered_by |= unknowable
        return f"({self._text(tree)})" if isinstance(tree, Apply) and variables(tree) else self._text(tree)

    def holds(self, condition: str) -> bool:
        """The schedd gets past a comparison in an `if` where it is true, and fails the transform elsewhere."""
        truth, unknowable = settled(holds(parse(condition)), self.job)
        self.steered_by |= unknowable
        return truth == TRUE


def _leading_expression(text: str, version: tuple[int, ...]) -> Expr:
    """EVALSET and EVALMACRO stop reading where an expression ends, as at a comment or a semicolon."""
    for stop in list(re.finditer(r"[#;]", text))[:_MOST_STOPS]:
        with suppress(InputError):
            return parse(text[: stop.start()], version)
    return parse(text, version)


def _as_macro(tree: Expr) -> str:
    return tree.value if isinstance(tree, Literal) and isinstance(tree.value, str) else unparse(tree)
