"""JOB_TRANSFORM_*: the schedd's edits to a job on its way into the queue."""

import re
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, Apply, Attribute, Expr, Literal, Record
from slotwise.classad.unparser import unparse
from slotwise.classad.values import as_truth
from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.rules.script import Line, Script, script_lines
from slotwise.rules.submit.memory import SCHEDD, names_in

JobAd: TypeAlias = MutableMapping[str, Expr]
"""Keys are lower case. Temporary macros outlast their transform, so they are kept here too, as strings."""

MACRO_PREFIX = "$"
_Evaluate: TypeAlias = Callable[[Expr, JobAd], Expr]

_HEADER = re.compile(r"\s*(name|universe|requirements|transform)(?:\s+(?![=:\s])(.*)|\s*)", re.IGNORECASE)
_COMMAND = re.compile(
    r"(set|default|evalset|evalmacro|copy|rename|delete)\s+(/.*?(?<!\\)/[a-zA-Z]*|\S+?)[,=]?(?:\s+(?:[,=]\s+)?(.*))?",
    re.IGNORECASE | re.DOTALL,
)
_UNIT = re.compile(r'([^"]*?\b[0-9]+)\s*[KMGT]i?B?\b', re.IGNORECASE)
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

    def applies_to(self, job: JobAd) -> bool:
        return as_truth(value_of(self.requirements, job)) is True


class Edit(NamedTuple):
    name: str
    """As the transform spells it."""
    tree: Expr | None
    """None if the attribute was deleted."""


class Effect(NamedTuple):
    edits: list[Edit]
    skipped: list[str]
    """A sentence on each command that the schedd passed over."""
    failure: str | None
    """Why the transform broke off, which makes the submission fail."""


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


def _evaluated(tree: Expr, job: JobAd) -> Expr:
    return as_tree(value_of(tree, job))


def apply_transform(config: Config, transform: Transform, job: JobAd, evaluate: _Evaluate = _evaluated) -> Effect:
    """Edit the job in place. Whether the transform applies to it is the caller's question."""
    editor = _Editor(config, job, evaluate)
    try:
        for command in editor.script.commands(Line(text, transform.place) for text in transform.commands):
            editor.carry_out(command.text)
    except InputError as error:
        return Effect([], [], f"{transform.knob} fails: {error.cause}")
    return Effect(editor.edits, [f"{transform.knob} skips {skipped}" for skipped in editor.skipped], None)


class _Editor:
    def __init__(self, config: Config, job: JobAd, evaluate: _Evaluate) -> None:
        self.config, self.job, self._evaluate = config, job, evaluate
        self.edits: list[Edit] = []
        self.skipped: list[str] = []
        self.script = Script(config.release, self._lookup, self._define, self._holds)

    def carry_out(self, text: str) -> None:
        command = _COMMAND.fullmatch(text)
        if not command or not (command[3] or command[1].lower() == "delete"):
            raise InputError(f"{excerpt(text)} is not a whole command", "Mend it")
        verb, name, argument = command[1].lower(), command[2], self.script.expanded(command[3] or "")
        if verb in ("copy", "rename", "delete"):
            for old, new in self._pairs(name, argument.strip()):
                self._move(verb, old, new)
        elif verb != "default" or name.lower() not in self.job:
            self._assign(verb, name, argument)

    def _assign(self, verb: str, name: str, argument: str) -> None:
        if verb.startswith("eval") and (unit := _UNIT.match(argument)):  # These commands stop reading at a unit.
            self.skipped.append(f"the unit in {excerpt(f'{verb.upper()} {name} {argument}')}.")
            argument = unit[1]
        try:
            tree = parse(argument, self.config.release.version)
        except InputError as error:
            self.skipped.append(f"`{verb.upper()} {name}`: {error}")
            return
        tree = self._evaluate(tree, self.job) if verb.startswith("eval") else tree
        if verb == "evalmacro":
            self._define(name, _as_macro(tree), Place())
        else:
            self._set(name, tree)

    def _pairs(self, name: str, new_name: str) -> list[tuple[str, str]]:
        if not name.startswith("/"):
            return [(name, new_name)]
        try:
            pattern = re.compile(name[1 : name.rindex("/")], re.IGNORECASE)
            found = (pattern.search(key) for key in sorted(self.job) if not key.startswith(MACRO_PREFIX))
            return [(each.string, each.expand(new_name.replace("\\0", "\\g<0>"))) for each in found if each]
        except re.error as error:
            self.skipped.append(f"{excerpt(name)}: {error}.")
            return []

    def _move(self, verb: str, old: str, new: str) -> None:
        if verb != "delete" and not re.fullmatch(r"[A-Za-z_]\w*", new):
            self.skipped.append(f"`{verb.upper()} {old}`: {excerpt(new)} is not a name.")
        elif tree := self.job.get(old.lower()):
            if verb != "copy":
                del self.job[old.lower()]
                self.edits.append(Edit(old, None))
            if verb != "delete":
                self._set(new, tree)

    def _set(self, name: str, tree: Expr) -> None:
        self.job[name.lower()] = tree
        self.edits.append(Edit(name, tree))

    def _define(self, name: str, text: str, _place: Place) -> None:
        self.job[MACRO_PREFIX + name.lower()] = Literal(text)

    def _lookup(self, name: str) -> str | None:
        key = name.lower()
        if macro := self.job.get(MACRO_PREFIX + key):
            return _as_macro(macro)
        if key.startswith("my.") and (tree := self.job.get(key[3:])):
            # condor_submit brackets the user's Requirements, and our trees keep no brackets.
            return f"({unparse(tree)})" if key == "my.requirements" else _as_macro(tree)
        return _BUILT_IN_MACROS.get(key) or self.config.raw(name, SCHEDD)

    def _holds(self, condition: str) -> bool:
        """The schedd gets past a comparison in an `if` where it is true, and fails the transform elsewhere."""
        return as_truth(value_of(parse(condition), self.job)) is True


def _as_macro(tree: Expr) -> str:
    return tree.value if isinstance(tree, Literal) and isinstance(tree.value, str) else unparse(tree)
