"""Config lines that could change a result, and that Slotwise does not model. unmodelled.toml lists the knobs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import listed
from slotwise.policy.config import Config
from slotwise.policy.knobs import (
    LISTS_OF_MACROS,
    ROLE_OF_DAEMON,
    daemon_of,
    default_of,
    is_of_type,
    knob_named,
    spelling_in,
    split_prefix,
    unmodelled_topic,
    unprefixed,
)
from slotwise.policy.policy import Policy
from slotwise.policy.reach import chosen_in
from slotwise.policy.releases import NEWEST, Release
from slotwise.policy.statements import ROLES, Anachronism, Assignment, Conditional, Scope, Use, flattened
from slotwise.policy.table import MacroTable, readable
from slotwise.policy.values import Flaw, reads_attributes

_WITHOUT_EFFECT = ("", "false", "0", "0.0", "undefined")
_DAEMONS = ("STARTD", "STARTER", "SUBMIT", "SCHEDD", "NEGOTIATOR", "DEFRAG")
# Logs, mail and the wording of reasons; then what a dump prints of the tool that made it.
_WITHOUT_BEARING = re.compile(
    r"\w+_DEBUG|\w*LOG|CONDOR_ADMIN|\w*HOLD_REASON\w*|(MAX_|ENABLE_)?HISTORY\w*"
    r"|P?PID|REAL_[GU]ID|USERNAME|TILDE|CONFIG_ROOT|SUBSYSTEM|LOCALNAME"
)

OTHER_ROLE = "it is read only on "
Changes = Mapping[str, tuple[str | None, str | None]]


class Omitted(NamedTuple):
    lead: str
    line: str
    place: Place
    reason: str
    knob: str = ""
    """Empty if the line is no assignment."""

    def __str__(self) -> str:
        return f"{self.lead}: {excerpt(self.line)}{f' ({self.place})' if str(self.place) else ''}: {self.reason}."


def unmodelled_lines(policy: Policy) -> list[str]:
    """For a result's notes: what is left out, and what is taken otherwise than it is written."""
    return [*map(str, omissions(policy)), *_taken_otherwise(policy), *_of_release(policy)]


def _of_release(policy: Policy) -> Iterator[str]:
    release = policy.config.release
    if release.version[:2] > NEWEST:
        yield f"Slotwise knows HTCondor up to {NEWEST[0]}.{NEWEST[1]}, and takes {policy.release} to do the same."
    read_under = {Release.named(source.release) for source in policy.sources if source.is_dump} - {release}
    stock = (each.name.upper() for each in policy.statements if isinstance(each, Assignment) and each.may_be_stock)
    if names := [
        name
        for name in dict.fromkeys(filter(knob_named, stock) if read_under else ())
        if any(default_of(name, each) != default_of(name, release) for each in read_under)
    ]:
        yield (
            f"The dump shows the default of its own release for {listed(names)}, so Slotwise takes the default of "
            f"{policy.release}. If your own files set that value, give those files, or the output of "
            "`condor_config_val -summary`."
        )


def _taken_otherwise(policy: Policy) -> list[str]:
    sentences = []
    for classes in policy.cases(policy).values():
        config = policy.config.on({}, classes)
        for name, flaw in flaws(config).items():
            if flaw.taken_as is not None:
                place = f" ({config.place(name)})" if any(config.place(name)) else ""
                line = excerpt(f"{name} = {config.text(name)}")
                sentences.append(f"{line}{place} {flaw.cause}, so {flaw.effect}, here as on a real pool.")
    return list(dict.fromkeys(sentences))


def flaws(config: Config) -> dict[str, Flaw]:
    """Each knob that is set to something outside its type or range. Those that need a machine are passed over."""
    found = {}
    for name in filter(knob_named, dict.fromkeys(unprefixed(each) for each in config.settings)):
        if re.match(r"SLOT(_TYPE_)?\d+_", name) and is_of_type(name, "integer"):
            continue  # Nothing reads SLOT1_MEMORY.
        with suppress(InputError):
            if not re.search(r"\$\([\w.]+\)", config.text(name) or "") and (flaw := config.flaw(name)):
                found[name] = flaw
    return found


def omissions(policy: Policy) -> list[Omitted]:
    """Over all roles and machine classes."""
    found: list[Omitted] = []
    for index, classes in enumerate(policy.cases(policy).values()):
        config = policy.config.on({}, classes)
        for daemon in _DAEMONS if index == 0 else _DAEMONS[:2]:
            found += [*_remarks(config.table(daemon), policy.release), *_of_daemon(config, daemon)]
            found += _overridden_facts(config.table(daemon), policy)
    return list(dict.fromkeys(each._replace(line=readable(each.line)) for each in found))


def unmodelled_changes(before: Policy, after: Policy, changes: Changes) -> list[Omitted]:
    """The lines that differ between two policies, and whose effect is not replayed. `changes` is their `diff`."""
    old, new = (
        [each for each in omissions(side) if not each.reason.startswith(OTHER_ROLE)] for side in (before, after)
    )
    found: dict[str, Omitted] = {}
    for own, others, is_new in ((new, old, True), (old, new, False)):
        shared = {(each.knob or each.line, each.reason) for each in others}
        for each in own:
            name = unprefixed(each.knob)
            if each.knob and each.knob not in changes:
                continue
            # Of a line that is modelled in part, what both sides leave out is no difference.
            is_whole_line = each.knob and (
                unmodelled_topic(name) or not knob_named(name) or each.knob != unprefixed(each.knob)
            )
            if is_whole_line or (each.knob or each.line, each.reason) not in shared:
                found.setdefault(name or each.line, each if is_new else _as_changed(each, changes))
    macros = _macros(before) | _macros(after)
    for name in (name for name in changes if unprefixed(name) not in found):
        if reason := _why_unknown(unprefixed(name), macros, *changes[name]):
            omitted = Omitted("Left out", "", after.config.place(name), reason, name)
            found[unprefixed(name)] = _as_changed(omitted, changes)
    return list(found.values())


def _as_changed(omitted: Omitted, changes: Changes) -> Omitted:
    if not omitted.knob:
        return omitted._replace(reason=f"{omitted.reason}, and the proposal takes that line out")
    return omitted._replace(line=f"{omitted.knob} = {changes[omitted.knob][1] or ''}".rstrip())


def _macros(policy: Policy) -> set[str]:
    """The names that other lines read. What they do shows in those lines."""
    names: list[str] = []
    for each in flattened(policy.statements):
        if isinstance(each, Conditional):
            names += re.findall(r"[\w.]+", each.condition)
        elif isinstance(each, Use):
            names += re.findall(r"[\w.]+", each.arguments)
    for classes in policy.cases(policy).values():
        for role in ROLES:
            table = policy.config.general_table(role, classes)[0]
            names += table.names_read
            names += chosen_in((setting.raw for setting in table.settings.values()), table.settings)
            for name, setting in table.settings.items():
                is_list = name.endswith(LISTS_OF_MACROS) and knob_named(unprefixed(name))
                names += re.findall(r"\w+" if is_list else r"\$\w*\(\s*([\w.]+)", setting.raw)
    return {name.upper() for name in names}


def _why_unknown(name: str, macros: set[str], old: str | None, new: str | None) -> str | None:
    if name == "DAEMON_LIST":
        daemons = [set(re.findall(r"\w+", (text or "").upper())) - {"MASTER", "DEFRAG"} for text in (old, new)]
        return None if daemons[0] == daemons[1] else "Slotwise does not model daemons that come or go"
    if name == "VM_TYPE" and new:  # A replay takes a hypervisor for granted.
        return None
    is_macro = not macros.isdisjoint([name, re.sub(r"^SLOT(_TYPE_)?\d+_", "", name)])
    if knob_named(name) or unmodelled_topic(name) or is_macro or _WITHOUT_BEARING.fullmatch(name):
        return None
    return "Slotwise does not know this name"


def _overridden_facts(table: MacroTable, policy: Policy) -> Iterator[Omitted]:
    for name in table.overridden_facts(policy.dump_files):
        setting = table.settings[name]
        reason = "HTCondor would take the line, and Slotwise takes this from the machines table"
        yield Omitted("Left out", f"{name} = {setting.raw}", setting.place, reason)


def _remarks(table: MacroTable, release: str) -> Iterator[Omitted]:
    too_new = set()
    for remark in table.remarks:
        if not isinstance(remark, Anachronism):
            yield Omitted("Left out", remark.line.removeprefix("# "), remark.place, remark.reason)
        elif remark.place not in too_new:  # The rest is what the template itself uses.
            too_new.add(remark.place)
            reason = f"it came with {remark.since}, and HTCondor {release} would not accept it"
            yield Omitted("Applied, though too new", remark.what, remark.place, reason)


@lru_cache(maxsize=10_000)
def _reader_of(name: str) -> str:
    """The daemon to which a line may matter."""
    prefix, plain_name = split_prefix(name)
    if prefix in ROLE_OF_DAEMON and daemon_of(plain_name) == "TOOL":
        return "TOOL"
    return daemon_of(name)


def _of_daemon(config: Config, daemon: str) -> Iterator[Omitted]:
    table = config.table(daemon)
    for name, setting in table.settings.items():
        if _reader_of(name) == daemon:
            reason = _why_unmodelled(config, daemon, name.removeprefix(f"{daemon}."))
        elif daemon in ("STARTD", "SCHEDD", "NEGOTIATOR") and (setting.scope.role or name != unprefixed(name)):
            reason = _why_unread(config, table, name)
        else:
            continue
        if reason:
            yield Omitted("Left out", f"{name} = {setting.raw}", setting.place, reason, name)


def _why_unmodelled(config: Config, daemon: str, name: str) -> str | None:
    table = config.table(daemon)
    guessed, text = len(table.tally.guesses), config.description(name, daemon)
    if text is None or spelling_in(name, config.release) is None:
        return None
    if topic := unmodelled_topic(name):
        return None if _is_stock(table, name, text) else f"Slotwise does not model {topic.what}"
    if name == "MAX_JOBS_RUNNING" and "$(" in text and not config.is_stock_text(name):
        return "Slotwise does not know the hardware of access points"
    if (knob := knob_named(name)) and knob.reads_ads and reads_attributes(text, config.release):
        return "Slotwise takes one value for all slots and jobs, and does not look up these attributes"
    if re.fullmatch(r"SLOT_TYPE_\d+", name) and ":" in text:
        return "Slotwise counts a slot's devices, but does not choose them by a constraint"
    return table.tally.guesses[guessed] if len(table.tally.guesses) > guessed else None


def _why_unread(config: Config, table: MacroTable, name: str) -> str | None:
    """For a knob that is set where its daemon does not look, and that has another value where it does."""
    prefix, plain_name = split_prefix(name)
    knob, setting = knob_named(plain_name), table.settings[name]
    if not knob or knob.daemon in ("TOOL", "MASTER") or knob.also_read_by or config.is_mere_macro(plain_name):
        return None
    if prefix and prefix not in (*ROLE_OF_DAEMON, "TOOL"):
        return "Slotwise does not model daemons that have a local name"
    role, text = ROLE_OF_DAEMON[knob.daemon], _expanded(table, setting.raw)
    if prefix or role == setting.scope.role or _is_stock(table, name, text) or text == (config.description(name) or ""):
        return None
    return f"{OTHER_ROLE}{Scope(role)}"


def _expanded(table: MacroTable, raw: str) -> str:
    try:
        return readable(table.expansion().of_text(raw)).strip()
    except InputError:
        return raw


def _is_stock(table: MacroTable, name: str, text: str) -> bool:
    default = default_of(re.sub(r"^SLOT_TYPE_\d+_", "", name), table.release)
    stock = (_expanded(table, default),) if default else _WITHOUT_EFFECT
    return "".join(text.lower().split()) in ("".join(each.lower().split()) for each in stock)
