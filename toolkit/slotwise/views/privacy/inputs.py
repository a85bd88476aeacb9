"""A study's inputs with every name replaced. Only what is listed here is carried over."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from slotwise.errors import Place
from slotwise.inputs.notes import notes_of
from slotwise.inputs.slot_lists import slot_list, slots_in
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS, JOB_EXPRESSIONS, MACHINE_COLUMNS, native_name
from slotwise.policy.knobs import KNOBS
from slotwise.policy.policy import Policy
from slotwise.policy.sources import ConfigFile, ConfigFolder, Source
from slotwise.policy.statements import (
    Anachronism,
    Assignment,
    Conditional,
    Failure,
    Include,
    Omission,
    Scope,
    Statement,
    Use,
    flattened,
)
from slotwise.results import Inputs
from slotwise.simulation.demand import DEMANDS
from slotwise.symbolic.quantities import QUANTITIES
from slotwise.views.privacy.code import MACRO, Code
from slotwise.views.privacy.names import GROUP, HOST, SCHEDD, USER, Names, is_glob
from slotwise.views.privacy.sentences import AllowList

_NATIVE = MACHINE_COLUMNS | JOB_COLUMNS
_LIST_OF_NAMES = re.compile(r"(?!.*MACHINE_RESOURCE)[\w.]+_NAMES", re.IGNORECASE)
_KIND_OF_COLUMN = {
    **dict.fromkeys(["name", "machine", "recorded_machine", "config_of"], HOST),
    **dict.fromkeys(["user", "owner", "acctgroupuser"], USER),
    **dict.fromkeys(["group", "acctgroup"], GROUP),
}


class Renaming:
    """The pseudonyms of one report."""

    def __init__(self, inputs: Inputs) -> None:
        classes = list(dict.fromkeys(name for policy in inputs.policies.values() for name in policy.machine_classes))
        known, values = _strings_of(inputs)
        self.names = Names(known, [name for name in classes if is_glob(name) and name != "*"], _listed_names(inputs))
        self.code = Code(self.names, values)
        self.allowed = AllowList(self.names, self.code)
        self._policies: dict[int, tuple[Policy, Policy]] = {}
        self._columns: dict[str, list[tuple[pd.Series, pd.Series]]] = defaultdict(list)
        # A reader's notes and a config's faults can mention any of these, so they get their pseudonyms first.
        for policy in inputs.policies.values():
            self.policy(policy)
        for path in [*inputs.files, *(file for each in inputs.tables.values() for file in each.attrs.get("files", []))]:
            self.names.path(path)

    def inputs(self, inputs: Inputs) -> Inputs:
        return Inputs(
            {name: self.policy(policy) for name, policy in inputs.policies.items()},
            {name: self.table(table) for name, table in inputs.tables.items()},
            {name: self._argument(name, value) for name, value in inputs.options.items()},
            {name: self._argument(name, value) for name, value in inputs.arguments.items()},
        )

    def _argument(self, name: str, value: Any) -> Any:
        if name == "by":
            return list(map(self._header, value))
        if isinstance(value, str) and name == "user":
            return self.names.of(value, USER)
        if isinstance(value, str):
            return value if value in (*DEMANDS, *QUANTITIES) and name in ("demand", "knob") else self.code.of(value)
        if isinstance(value, Mapping):
            return {self.code.of(key): self._argument("", item) for key, item in value.items()}
        if isinstance(value, Iterable):
            items = [self._argument("", item) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        return value

    def policy(self, policy: Policy) -> Policy:
        if id(policy) not in self._policies:
            classes = tuple(map(self.names.machine_class, policy.execute_classes))
            statements, sources = self._statements(policy.statements), tuple(map(self._source, policy.sources))
            members = tuple(
                (self.names.of(machine, HOST), self.names.machine_class(name)) for machine, name in policy.class_members
            )
            self._policies[id(policy)] = policy, Policy(policy.release, statements, classes, sources, members)
        return self._policies[id(policy)][1]

    def _source(self, source: Source) -> Source:
        path, old = self.names.path, source.folder
        folder = ConfigFolder(
            path(old.path),
            old.exists,
            tuple(map(path, old.names)),
            old.is_listed,
            later_files=tuple(map(path, old.later_files)),
            unread_files=tuple(map(path, old.unread_files)),
            later_lines=tuple((line, path(file)) for line, file in old.later_lines),
        )
        files = tuple(ConfigFile(path(file.path), file.sha256) for file in source.files)
        scope = self._scope(source.scope)
        kept = source.is_dump, folder, source.release, source.statement_count
        return Source(path(source.path), scope, files, *kept, site=path(source.site), lookalikes=source.lookalikes)

    def _scope(self, scope: Scope) -> Scope:
        return Scope(scope.role, scope.machine_class and self.names.machine_class(scope.machine_class))

    def _statements(self, statements: tuple[Statement, ...]) -> tuple[Statement, ...]:
        return tuple(map(self._statement, statements))

    def _statement(self, statement: Statement) -> Statement:
        file, line = statement.place
        place = Place(file and self.names.path(file), line)
        return replace(self._unplaced(statement), place=place, scope=self._scope(statement.scope))

    def _unplaced(self, statement: Statement) -> Statement:
        code, sentence = self.code.of, self.allowed.sentence
        match statement:
            case Assignment(name, value):
                return replace(statement, name=code(name), value=code(value))
            case Conditional(condition, then, otherwise):
                return Conditional(code(condition), self._statements(then), self._statements(otherwise))
            case Use(category, name, arguments):
                return Use(code(category), code(name), code(arguments))
            case Include(options, source, included):
                return Include(code(options), code(source), included and self._statements(included))
            case Failure(cause, next_step):
                return Failure(sentence(cause), sentence(next_step))
            case Omission(line, reason):
                return Omission(sentence(line) if line.startswith("#") else code(line), sentence(reason))
            case Anachronism(what, since):
                return Anachronism(code(what), since)
        raise TypeError(f"no rule replaces the names in a {type(statement).__name__}")

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Machines or jobs."""
        bare = pd.DataFrame(table)  # pandas would copy `attrs` for each column.
        columns = {self._header(str(name)): self._column(str(name), bare[name]) for name in bare}
        renamed = pd.DataFrame(columns, table.index, copy=False)
        renamed.attrs = {
            "notes": list(map(self.allowed.sentence, self._notes_after_jobs(table))),
            "left_out": {
                self.allowed.sentence(reason): "\n".join(map(self.names.job, jobs.split("\n")))
                for reason, jobs in table.attrs.get("left_out", {}).items()
            },
            **({"rows_read": table.attrs["rows_read"]} if "rows_read" in table.attrs else {}),
        }
        return renamed

    def _notes_after_jobs(self, table: pd.DataFrame) -> list[str]:
        """The notes name some of the jobs that were left out."""
        for jobs in table.attrs.get("left_out", {}).values():
            for job in jobs.split("\n"):
                self.names.job(job)
        return notes_of(table)

    def _header(self, name: str) -> str:
        return name if native_name(name) in _NATIVE else self.code.of(name)

    def _column(self, header: str, cells: pd.Series) -> pd.Series:
        """The parts of a result each hold their own copy of a table."""
        for real, renamed in self._columns[header]:
            if real.equals(cells):
                return renamed
        self._columns[header].append((cells, self._renamed_column(header, cells)))
        return self._columns[header][-1][1]

    def _renamed_column(self, header: str, cells: pd.Series) -> pd.Series:
        name = native_name(header)
        if name in _KIND_OF_COLUMN:
            return with_cells(cells, lambda cell: self.names.of(str(cell).strip(), _KIND_OF_COLUMN[name]))
        if name in JOB_EXPRESSIONS or name.endswith(EXPRESSION_SUFFIX):
            return with_text_cells(cells, self.code.of)
        if name == "recorded_slots":
            return with_text_cells(cells, lambda cell: cell.strip() and slot_list(slots_in(cell).elements()))
        if name == "job" and cells.dtype == "str" and cells.str.fullmatch(r"[0-9.]+").all():
            return cells  # Mere numbers stay, and there can be millions.
        if name == "job":
            return with_text_cells(cells, lambda cell: self.names.job(cell.strip()))
        if name == "recorded_outcome":
            return with_text_cells(cells, self.allowed.sentence)
        is_text = name not in _NATIVE or _NATIVE[name].kind == "text"
        return with_text_cells(cells, self.code.string) if is_text else cells


def with_cells(cells: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """Each distinct cell is changed once, and empty ones stay empty."""
    if isinstance(cells.dtype, pd.StringDtype):
        codes, distinct = cells.factorize()
        changed = pd.array([change(cell) for cell in distinct.tolist()], cells.dtype)
        return pd.Series(changed.take(codes, allow_fill=True), cells.index, name=cells.name)
    cells = _as_scalars(cells)
    return cells.astype(object).map({cell: change(cell) for cell in cells.dropna().unique()})


def _as_scalars(cells: pd.Series) -> pd.Series:
    """A cell that holds a list counts as its text."""
    if cells.dtype != object:
        return cells
    return pd.Series([cell if pd.api.types.is_scalar(cell) else str(cell) for cell in cells], cells.index, object)


def with_text_cells(cells: pd.Series, change: Callable[[str], str]) -> pd.Series:
    if cells.dtype.kind != "O":
        return cells
    return with_cells(cells, lambda cell: change(cell) if isinstance(cell, str) else cell)


def _strings_of(inputs: Inputs) -> tuple[dict[str, list[str]], list[str]]:
    """The names whose kind is known, by kind; and every string that an expression can read from a table."""
    known: dict[str, list[str]] = defaultdict(list)
    values = []
    for name, cells in _distinct_cells(inputs):
        if name in _KIND_OF_COLUMN:
            known[_KIND_OF_COLUMN[name]] += [str(cell).strip() for cell in cells]
        elif name == "job":
            known[SCHEDD] += {cell.partition("#")[0] for cell in map(str, cells) if "#" in cell}
        elif name not in _NATIVE and not name.endswith(EXPRESSION_SUFFIX):
            values += [cell for cell in cells if isinstance(cell, str)]
    if user := inputs.options.get("user"):
        known[USER].append(user)
    return known, list(dict.fromkeys([*known[HOST], *known[USER], *known[GROUP], *values]))


def _listed_names(inputs: Inputs) -> Iterator[str]:
    for each in (each for policy in inputs.policies.values() for each in flattened(policy.statements)):
        if isinstance(each, Assignment) and _LIST_OF_NAMES.fullmatch(each.name):
            words = re.findall(r"\w+", MACRO.sub("", each.value))
            if each.value.strip().lower() not in ("true", "false"):  # A switch can end in _NAMES too.
                yield from (word for word in words if word not in KNOBS)


def _distinct_cells(inputs: Inputs) -> Iterator[tuple[str, list[Any]]]:
    for table in inputs.tables.values():
        for header in table:
            if table[header].dtype.kind == "O" or native_name(header) in _KIND_OF_COLUMN:
                yield native_name(header), _as_scalars(table[header]).dropna().unique().tolist()
