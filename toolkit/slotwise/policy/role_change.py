"""What one kind of machine must read on top of today's config to have the proposal, and whether it then has."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from slotwise.errors import InputError, Place
from slotwise.policy.config import Config
from slotwise.policy.knobs import canonical, default_of, knob_named, unprefixed
from slotwise.policy.reach import led_to, macros_in, modelled_names, read_by, roles_of, tested_for
from slotwise.policy.statements import ROLES, Assignment, Conditional, Include, Omission, Statement, Use, flattened
from slotwise.policy.table import DAEMON_FACTS, HOST_FACTS, UNDECIDED, MacroTable, readable
from slotwise.policy.templates import statements_of

DAEMON_LIST = "DAEMON_LIST"
LOCAL_CONFIG = ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP")
_HOME_OF_DAEMON = {"STARTD": "execute", "KBDD": "execute", "SCHEDD": "submit"}
"""Any other daemon that a proposal adds is for the central manager."""
_LIST = re.compile(r"[\w.]+_(LIST|ATTRS|EXPRS|NAMES|JOBLIST)")
_DETECTED = re.compile(
    r"P?PID|REAL_[UG]ID|USERNAME|TILDE|CONFIG_ROOT|CONDORISADMIN|CONDOR_(VERSION|PLATFORM)|ARCH|OPSYS\w*"
    r"|(UNAME|UTSNAME)_\w+|IP(V[46])?_ADDRESS\w*"
)
_INSTALLATION = re.compile(
    r"([\w]+\.)?((SEC|AUTH|ALLOW|DENY|HOSTALLOW|HOSTDENY|NETWORK)_\w+|\w+_(HOST|DOMAIN|DIR|DIRECTORY|LOG|NAME)"
    r"|LOG|LOCK|RUN|SPOOL|EXECUTE|BIN|SBIN|LIB|LIBEXEC|ETC|CONDOR_IDS|CCB_ADDRESS|USE_SHARED_PORT"
    r"|MASTER|COLLECTOR|NEGOTIATOR|SCHEDD|SHADOW|STARTD|STARTER|DEFRAG)"
)
"""Where a machine finds its files and its pool, and whom it trusts."""
_MOST_MEANT = 20
"""More unknown knobs than this do not come or go by an edit: one side is a whole dump, or only a part of a config."""


def is_list(name: str) -> bool:
    return bool(_LIST.fullmatch(name))


class RoleChange:
    """The change from `today` to `proposal` on the machines of one role, or of some classes of it.

    `dumps` are the proposal's files that are dumps.
    """

    def __init__(
        self, today: Config, proposal: Config, role: str, classes: frozenset[str], dumps: Collection[str | None] = ()
    ) -> None:
        self.today, self.proposal, self.role, self.classes, self._dumps = today, proposal, role, classes, dumps
        self.old, self.new = (config.statements_for(role, classes) for config in (today, proposal))
        self.before, self.after = (config.general_table(role, classes)[0] for config in (today, proposal))
        self._changed = [name for name in self._unlike(self.before, self.after) if name != DAEMON_LIST]

    @cached_property
    def for_other_roles(self) -> set[str]:
        """The names for which only other roles have a use."""
        old, new = ({role: self._needed(config, role) for role in ROLES} for config in (self.today, self.proposal))
        in_use = set().union(*new.values())
        # Any daemon may read a knob that Slotwise does not know, and so the macros in it.
        anywhere = led_to(self.after.settings.keys() - in_use, self.after)
        if any(statement.scope.role for statement in self.old):  # A role's own copy of an idle macro follows too.
            read = (read_by(role, self.proposal.general_table(role, self.classes)[0]) for role in ROLES)
            anywhere |= self.before.settings.keys() - set().union(*read)
        others = in_use.union(*old.values()) - old[self.role] - new[self.role]
        return {name for name in others if roles_of(name) or name not in anywhere}

    @cached_property
    def left_alone(self) -> list[str]:
        """Names that differ and that no study reads, where following the proposal could cut a machine off its pool."""
        tables = self.before, self.after
        modelled = set().union(*map(modelled_names, tables))
        find_config = set().union(*(led_to(LOCAL_CONFIG, table) for table in tables))
        unknown = [name for name in self._changed if name not in modelled and not default_of(name, self.today.release)]
        dropped = {name for name in unknown if name not in self.after.settings}
        dumped = {name for name in unknown if name not in dropped and self._is_dumped(self.after.settings[name].place)}
        found = {name for name in dropped | dumped if _INSTALLATION.fullmatch(name)} | (find_config & {*unknown})
        for names in (dropped, dumped - self.before.settings.keys()):
            if len(names) > _MOST_MEANT:
                found |= names
        return [name for name in self._changed if name in found]

    @cached_property
    def names(self) -> list[str]:
        """The names that get another text here, but for DAEMON_LIST."""
        return self.missing_in(self.before)

    @cached_property
    def daemons(self) -> list[str]:
        """The DAEMON_LIST to reach. It gains only this role's daemons, and loses none but DEFRAG."""
        old, new = daemons_in(self.before), daemons_in(self.after)
        added = [name for name in new if name not in old and _HOME_OF_DAEMON.get(name, "manager") == self.role]
        stops_defrag = self.role == "manager" and "DEFRAG" not in new
        return [name for name in old if name != "DEFRAG" or not stops_defrag] + added

    @cached_property
    def new_templates(self) -> list[Use]:
        """`use` lines that are new, and of whose text Slotwise knows nothing."""
        return [use for use in _uses_beyond(self.new, self.old) if not self._set_by(use) and self._is_for_role(use)]

    @cached_property
    def dropped_templates(self) -> list[Use]:
        return [use for use in _uses_beyond(self.old, self.new) if not self._set_by(use) and self._is_for_role(use)]

    @property
    def is_empty(self) -> bool:
        return not (self.names or self.new_templates) and self.daemons == daemons_in(self.before)

    def table_of(self, statements: Iterable[Statement]) -> MacroTable:
        table = MacroTable(self.today.release, {})
        table.run(statements)
        return table

    def missing_in(self, table: MacroTable) -> list[str]:
        """The names that a machine with this table does not yet have as proposed."""
        return [name for name in self._unlike(table, self.after) if self._is_carried(name)]

    def disturbed_in(self, table: MacroTable) -> list[str]:
        """The names that should have stayed as they are today, and have not."""
        return [name for name in self._unlike(table, self.before) if name in self._left_alone]

    def has_daemons(self, table: MacroTable) -> bool:
        return {*self.daemons} <= {*daemons_in(table)} <= {*self.daemons, *daemons_in(self.after)}

    def lines(
        self, shared: Collection[str] = (), without: Collection[str] = (), may_test: bool = True
    ) -> list[Statement]:
        """What was typed, as far as it is for this role, and then whatever still differs.

        Another file on the same host may set the `shared` names too, so their lines do not build on what is there.
        `may_test` is false where it is not known what an `if` would find at this point of the config.
        """
        if self.is_empty:
            return []
        is_edit = self.new[: len(self.old)] == self.old
        typed = self.new[len(self.old) :] if is_edit else _uses_beyond(self.new, self.old)
        kept = [
            each for each in self._as_typed(typed, shared, without) if may_test or not isinstance(each, Conditional)
        ]
        mends = self.mends([*self.old, *kept], shared, without)
        mended = {each.name for each in mends if isinstance(each, Assignment)}
        if any(isinstance(each, Assignment) and canonical(each.name) in mended for each in kept):
            kept = [each for each in kept if not (isinstance(each, Assignment) and canonical(each.name) in mended)]
            mends = self.mends([*self.old, *kept], shared, without)
        return kept + mends

    def mends(
        self, statements: Sequence[Statement], shared: Collection[str] = (), without: Collection[str] = ()
    ) -> list[Statement]:
        """The lines that a machine still needs after it has read the statements."""
        lines: list[Statement] = []
        table = self.table_of(statements)
        for is_prefixed in (False, True):  # STARTD.X follows X unless it has a line of its own.
            names = [
                name
                for name in self.missing_in(table)
                if (name != unprefixed(name)) == is_prefixed and name not in without
            ]
            undecided = [name for name in names if UNDECIDED in _text(self.after, name)]
            found = [self._assignment(name, table, name not in shared) for name in names if name not in undecided]
            lines += table.run(found)
            if undecided:
                lines += table.run(self._with_conditions(undecided, [*statements, *lines]))
        if DAEMON_LIST not in without and not self.has_daemons(table):
            lines += self._daemon_lines(table)
        return lines

    def _needed(self, config: Config, role: str) -> set[str]:
        table = config.general_table(role, self.classes)[0]
        return read_by(role, table) | tested_for(role, config.statements_for(role, self.classes), table)

    def _is_carried(self, name: str) -> bool:
        return name != DAEMON_LIST and name not in self.for_other_roles and name not in self._left_alone

    @cached_property
    def _left_alone(self) -> set[str]:
        return set(self.left_alone)

    def _is_dumped(self, place: Place) -> bool:
        return place.line is not None and place.file in self._dumps

    def _unlike(self, first: MacroTable, second: MacroTable) -> list[str]:
        names = (name for name in {**second.settings, **first.settings} if _text(first, name) != _text(second, name))
        return [name for name in names if not self._is_given(name)]

    def _is_given(self, name: str) -> bool:
        return _is_given(name) and name not in self.after.overridden_facts(self._dumps)

    def _set_by(self, use: Use) -> set[str]:
        try:
            return set(self.table_of([use]).settings)
        except InputError:  # It reads a macro of the site's.
            return {name for name, setting in self.after.settings.items() if setting.place == use.place}

    def _is_for_role(self, use: Use) -> bool:
        return self.role == "execute" or (use.category.upper() != "POLICY" and "STARTD" not in use.name.upper())

    def _as_typed(
        self, statements: Iterable[Statement], shared: Collection[str], without: Collection[str]
    ) -> Iterator[Statement]:
        def fits(name: str) -> bool:
            return self._is_carried(name) and name not in without and not self._is_given(name)

        for statement in statements:
            match statement:
                case Assignment(spelling, value) if not self._is_dumped(statement.place):
                    name = canonical(spelling)
                    builds_on_itself = unprefixed(name) in macros_in([value])
                    if (
                        "$" not in name
                        and fits(name)
                        and not is_list(name)
                        and not (builds_on_itself and name in shared)
                    ):
                        yield statement
                case Use():
                    names = self._set_by(statement)
                    if all(fits(name) and name not in shared for name in names) and (
                        names or self._is_for_role(statement)
                    ):
                        yield statement
                case Include(statements=tuple() as included):
                    yield from self._as_typed(included, shared, without)
                case Conditional(_, then, otherwise):
                    then, otherwise = (tuple(self._as_typed(arm, shared, without)) for arm in (then, otherwise))
                    if then or otherwise:
                        yield replace(statement, then=then, otherwise=otherwise)
                case Omission(line) if not line.startswith("#"):
                    yield statement

    def _assignment(self, name: str, table: MacroTable, may_extend: bool) -> Assignment:
        old, new = table.written(name) or "", _text(self.after, name)
        return Assignment(name, extended(name, old, new) if may_extend else new)

    def _with_conditions(self, names: list[str], statements: Sequence[Statement]) -> list[Statement]:
        """An `if` that depends on the machine has to stay. These are the fewest of the proposal's lines that do."""
        with_plain = [*dict.fromkeys([*(unprefixed(name) for name in names), *names])]
        tested = [name for name in self.after.settings if name in self.after.names_read and not _is_given(name)]
        for again, is_reset in ((names, False), (with_plain, False), (with_plain, True), (with_plain + tested, True)):
            lines: list[Statement] = list(self._setting(self.new, {*again}))
            if is_reset:
                stock = MacroTable(self.today.release, {})
                lines[:0] = [Assignment(name, _text(stock, name)) for name in dict.fromkeys(again)]
            if {*again}.isdisjoint(self.missing_in(self.table_of([*statements, *lines]))):
                break
        return lines

    def _setting(self, statements: Iterable[Statement], names: Collection[str]) -> Iterator[Statement]:
        """Only the lines that set one of the names, with templates written out."""
        for statement in statements:
            match statement:
                case Assignment(name) if canonical(name) in names:
                    yield statement
                case Use():
                    yield from self._setting(statements_of(statement, self.today.release), names)
                case Include(statements=tuple() as included):
                    yield from self._setting(included, names)
                case Conditional(_, then, otherwise):
                    then, otherwise = (tuple(self._setting(arm, names)) for arm in (then, otherwise))
                    if then or otherwise:
                        yield replace(statement, then=then, otherwise=otherwise)

    def _daemon_lines(self, table: MacroTable) -> list[Statement]:
        present, as_proposed = daemons_in(table), _text(self.after, DAEMON_LIST)
        is_as_proposed = self.daemons == daemons_in(self.after) and UNDECIDED not in as_proposed
        if {*present} <= {*self.daemons}:
            text = extended(DAEMON_LIST, _text(table, DAEMON_LIST), as_proposed)
            if not (is_as_proposed and text.startswith(f"$({DAEMON_LIST})")):
                text = " ".join([f"$({DAEMON_LIST})", *(name for name in self.daemons if name not in present)])
            return [Assignment(DAEMON_LIST, text)]
        # Taking a daemon out means writing the whole list, which is safe only if it is the manager's own.
        setting = self.before.settings.get(DAEMON_LIST)
        if setting and UNDECIDED not in setting.raw and (setting.scope.role or "NEGOTIATOR" in self.daemons):
            return [Assignment(DAEMON_LIST, as_proposed if is_as_proposed else " ".join(self.daemons))]
        return []


def extended(name: str, old: str, new: str) -> str:
    """The new text. Of a list that only grows, it is what a machine adds to its own."""
    own = f"$({unprefixed(name)})"
    if not is_list(name) or not new or "\n" in new:
        return new
    if not old.strip():
        return f"{own} {new}" if roles_of(name) else new
    if new.startswith((f"{old.strip()} ", f"{old.strip()},")):
        return own + new.removeprefix(old.strip())
    return new.removesuffix(old) + own if new.endswith((f" {old}", f",{old}")) else new


def daemons_in(table: MacroTable) -> list[str]:
    text = table.seen_by({}, ()).expansion().of_name(DAEMON_LIST) or ""
    if UNDECIDED in text:  # Those of any machine.
        return list(
            dict.fromkeys(re.findall(r"\b(?:MASTER|STARTD|SCHEDD|COLLECTOR|NEGOTIATOR|DEFRAG)\b", text.upper()))
        )
    return list(dict.fromkeys(readable(text).upper().replace(",", " ").split()))


def _text(table: MacroTable, name: str) -> str:
    return (table.written(name) or "").strip()


def _is_given(name: str) -> bool:
    """Whether the machine, or its installation, gives this name its value."""
    return name in (*HOST_FACTS, *DAEMON_FACTS, *LOCAL_CONFIG) or bool(
        _DETECTED.fullmatch(name) and not knob_named(name)
    )


def _uses_beyond(statements: Sequence[Statement], others: Sequence[Statement]) -> list[Use]:
    """The `use` lines that stand under no `if`, and that the others lack."""
    known = {str(each).upper() for each in flattened(others) if isinstance(each, Use)}
    found = []
    for statement in statements:
        if isinstance(statement, Include):
            found += _uses_beyond(statement.statements or (), others)
        elif isinstance(statement, Use) and str(statement).upper() not in known:
            found.append(statement)
    return found
