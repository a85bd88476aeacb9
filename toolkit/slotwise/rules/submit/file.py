"""A submit file's text as the commands of one of its jobs. Nothing that the file names is read or run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted
from slotwise.policy.config import Config
from slotwise.policy.macro_functions import number_in
from slotwise.policy.releases import Release
from slotwise.rules.script import Line, Script, script_lines
from slotwise.rules.submit.memory import SUBMIT, names_in
from slotwise.rules.submit.submission import Command

MAX_SUBMIT_CHARACTERS = 2_000_000

_DEFAULT_MACROS = {
    "request_cpus": "$(RequestCpus)",
    "request_memory": "$(RequestMemory)",
    "vm_vcpus": "$(request_cpus)",
    "vm_memory": "$(request_memory)",
    "jobid": "$(ClusterId).$(ProcId)",
    "joblistid": "$(ClusterId)",
    "iswindows": "0",
}
_OF_THE_ACCESS_POINT = ("ARCH", "OPSYS", "OPSYSANDVER", "OPSYSMAJORVER", "OPSYSVER", "SPOOL")
_OF_THE_SUBMISSION = ("submit_file", "submit_time", "year", "month", "day")
_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_ITEMS = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])\s*(?:\[([-\d\s]*:[-\d\s:]*)\])?\s*", re.IGNORECASE)
_NAMES = re.compile(r"(?:^|\s)([A-Za-z_][\w.]*(?:[\s,]+[A-Za-z_][\w.]*)*)[\s,]*$")


@dataclass
class SubmitFile:
    """The lines as they stand when one job is queued. It notes which of them are asked for."""

    release: Release
    file: str | None
    lines: dict[str, Command] = field(default_factory=dict)
    """By lower-case name, with their macros unexpanded."""
    live: dict[str, str | None] = field(default_factory=dict)
    """The macros that the queue statement sets. None for an item that comes from outside the file."""
    platform: dict[str, str | None] = field(default_factory=dict)
    """The macros that tell where and when the job is submitted. None for one that the config does not give."""
    items: list[str] = field(default_factory=list)
    """The names that the queue statement gives to its items."""
    late: list[Command] = field(default_factory=list)
    """Lines after the last queue statement, which no job gets."""
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)

    def command(self, *names: str) -> Command | None:
        """The first of the names that is set, expanded; None if that leaves nothing."""
        name = next((name.lower() for name in names if name.lower() in {*self.lines, *self.live}), None)
        if name is None:
            return None
        line = self.lines.get(name, Command(name, "", Place(self.file)))
        try:
            text = self.script().expanded(self.lookup(name) or "").strip()
        except InputError as error:
            raise error.within(line.name, line.place) from None
        return line._replace(text=text) if text else None

    def with_commands(self, texts: dict[str, str]) -> "SubmitFile":
        """The same file with other values for some commands."""
        added = {name.lower(): Command(name, text, Place(self.file)) for name, text in texts.items()}
        live = {name: text for name, text in self.live.items() if name not in added}
        return replace(self, lines=self.lines | added, live=live, used=set(self.used))

    def script(self, templates: dict[str, str] | None = None) -> Script:
        return Script(self.release, self.lookup, self._define, templates=templates)

    def lookup(self, name: str) -> str | None:
        key = name.lower()
        self.used.add(key)
        if key in self.live and self.live[key] is None:
            cause = f"$({name}) comes from a file or a program, and Slotwise neither reads nor runs it"
            raise InputError(cause, f"List the values in the queue statement, as in `queue {name} in (a, b)`")
        if key in self.live:
            return self.live[key] or None
        if key in self.lines:
            return self.lines[key].text
        if key in self.platform and self.platform[key] is None:
            raise InputError(f"Slotwise cannot know the value of $({name})", "Write the value itself")
        return self.platform.get(key) or _DEFAULT_MACROS.get(key)

    def _define(self, name: str, text: str, place: Place) -> None:
        self.lines[name.lower()] = Command(name, text, place)


class _Queue(NamedTuple):
    per_item: int
    names: list[str]
    items: list[str] | None
    """None if they come from outside the file."""

    @property
    def jobs(self) -> int:
        return self.per_item * (1 if self.items is None else len(self.items))

    def macros(self, job: int) -> dict[str, str | None]:
        row, step = divmod(job, self.per_item)
        numbers: dict[str, str | None] = {"step": str(step), "row": str(row), "itemindex": str(row)}
        if self.items is None:
            return numbers | dict.fromkeys(self.names)
        fields = re.split(r"[\s,]\s*", self.items[row], maxsplit=len(self.names) - 1 or -1)
        return numbers | dict(zip(self.names, [*fields, *[""] * len(self.names)], strict=False))


def stated(config: Config, name: str) -> str | None:
    """What the access point finds out for itself, such as its ARCH, if a line or a dump tells it."""
    return config.text(name, SUBMIT) if config.is_set(name, SUBMIT) else None


def read_submit_file(
    text: str, release: Release, file: str | None = None, job: int = 0, config: Config | None = None
) -> SubmitFile:
    """`job` counts the file's jobs from 0. `config` gives the site's templates and its platform."""
    if len(text) > MAX_SUBMIT_CHARACTERS:
        cause = f"the submit text has more than {MAX_SUBMIT_CHARACTERS:,} characters"
        raise InputError(cause, "Cut it down to one job", Place(file))
    state, chosen, total = SubmitFile(release, file), None, 0
    state.live = {"cluster": "1", "clusterid": "1", "process": str(job), "procid": str(job), "islinux": "true"}
    state.platform = {name.lower(): stated(config, name) if config else None for name in _OF_THE_ACCESS_POINT}
    state.platform |= dict.fromkeys(_OF_THE_SUBMISSION)
    listed = names_in(config, "SUBMIT_TEMPLATE_NAMES", SUBMIT) if config else []
    templates = {name.lower(): config.raw(f"SUBMIT_TEMPLATE_{name}", SUBMIT) or "" for name in listed if config}
    script, lines, queued = state.script(templates), iter(script_lines(text, file)), None
    for line in script.commands(lines):
        try:
            queue = _queue(line, script, lines)
        except InputError as error:
            raise InputError(error.cause, error.next_step, line.place) from None
        queued, total = dict(state.lines), total + queue.jobs
        if chosen is None and job < total:
            chosen = replace(
                state, lines=queued, live=state.live | queue.macros(job - total + queue.jobs), items=queue.names
            )
        if queue.items is None:
            state.notes.append(f"The items of {excerpt(line.text)} are not read, and count as one.")
    if total == 0 == job:
        state.notes.append("The text queues no job. It is taken to end in `queue`.")
        return state
    if chosen is None or queued is None:
        raise InputError(f"there is no job {job}: the text queues {counted(total, 'job')}", "Count from 0", Place(file))
    chosen.late = [line for name, line in state.lines.items() if queued.get(name) != line]
    chosen.notes += [f"The text queues {total:,} jobs. This is job {job}, counted from 0."] if total > 1 else []
    return chosen


def _queue(line: Line, script: Script, following: Iterator[Line]) -> _Queue:
    statement = _QUEUE.fullmatch(line.text)
    if not statement:
        raise InputError(f"condor_submit cannot read {excerpt(line.text)}", "Write `name = value`, or `queue`")
    arguments = " ".join(script.expanded(statement[1] or "").split())
    source = _ITEMS.search(arguments)
    count = arguments[: source.start()] if source else arguments
    named = _NAMES.search(count[-1000:]) if source else None
    per_item = number_in(count.removesuffix(named[0] if named else "").strip() or "1")
    if per_item is None or per_item < 0:
        raise InputError(
            f"{excerpt(count)} is not a number of jobs", "Write `queue`, `queue 10` or `queue x in (a, b)`"
        )
    if not source:
        return _Queue(int(per_item), [], [""])
    names = named[1].lower().replace(",", " ").split() if named else ["item"]
    kind, rest = source[1].lower(), arguments[source.end() :]
    rows = _bracketed(rest[1:], following) if rest.startswith("(") else [rest] if kind == "in" else None
    if rows is None or kind == "matching":
        return _Queue(int(per_item), names, None)
    items = " ".join(rows).replace(",", " ").split() if kind == "in" else [row.strip() for row in rows if row.strip()]
    return _Queue(int(per_item), names, items[_slice(source[2] or ":")])


def _bracketed(first: str, following: Iterator[Line]) -> list[str]:
    if first.endswith(")"):
        return [first[:-1]]
    rows = [first]
    for line in following:
        if line.text.startswith(")"):
            return rows
        rows.append(line.text)
    raise InputError("the list of items never ends", "Put `)` on a line of its own after it")


def _slice(text: str) -> slice:
    try:
        start, stop, step = (int(part) if part.strip() else None for part in [*text.split(":"), ""][:3])
    except ValueError:
        raise InputError(f"{excerpt(f'[{text}]')} is not a slice", "Write [start:stop:step]") from None
    return slice(start, stop, step or None)
