"""A result as it reads under pseudonyms.

Its words pass through the allow-list. Where that leaves a doubt, since a word may be a name or one of ours, they come
from a study of the renamed inputs. Its figures are always its own, since no renaming keeps what substr(Machine, 0, 3)
does, and a search or many seeds would take as long again.
"""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib import import_module
from typing import Any, TypeVar, cast

import pandas as pd

from slotwise.errors import InputError
from slotwise.policy.policy import Policy
from slotwise.results import Inputs, Result, Scenario, Tabular, marked
from slotwise.studies.advise.advise import Advice
from slotwise.studies.compare import compare
from slotwise.studies.formula import Formula
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.replay import replay
from slotwise.studies.sweep import Sweep
from slotwise.studies.verify.verify import verify
from slotwise.views.options import Options
from slotwise.views.privacy.inputs import Renaming, with_text_cells
from slotwise.views.privacy.names import NewNameError
from slotwise.views.privacy.sentences import Restated

_MOST_JOBS, _MOST_SEEDS = 500, 2
"""Enough to bring out a study's sentences."""
_HOLD_NAMES = ("user", "group", "machine", "name", "class", "machine_class")
_HOLD_CODE = (
    *("knob", "knobs", "baseline", "proposal", "value", "changes", "config", "text", "fragments", "ad", "clause"),
    *("reduces_to", "line_to_use"),
)
"""Fields and columns, by name."""
_NEVER_SHOWN = re.compile(r"slotwise\.(classad|rules|engine)\.")
_R = TypeVar("_R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class _WrittenFormula(Result):
    """A Formula works its text out when asked. This one only holds it."""

    study = Formula.study
    parts = Formula.parts

    inputs: Inputs
    machine: Mapping[str, Any] | None
    name: str
    meaning: str
    text: str
    latex: str
    notes: list[str]


class Naming:
    """How a report names things: as the site does."""

    renaming: Renaming | None = None

    def result(self, result: _R) -> _R:
        return result

    def has_pseudonym(self, text: str) -> bool:
        return False


class Pseudonyms(Naming):
    """Gives each result that was made from some inputs under the same pseudonyms."""

    renaming: Renaming

    def __init__(self, inputs: Inputs) -> None:
        self.renaming = Renaming(inputs)
        self._restated = Restated(self.renaming.names)
        self._swept_knobs: list[str] = []
        self._unstudied: Result | None = None

    def has_pseudonym(self, text: str) -> bool:
        return self.renaming.names.are_in(text)

    def result(self, result: _R) -> _R:
        self._unstudied = None
        if isinstance(result, Options):  # Their own names may be anybody's.
            return cast(_R, Options.of([self.result(each.result) for each in result.each]))
        if isinstance(result, Formula):
            return cast(_R, self._formula(result))
        if isinstance(result, Advice):
            return cast(_R, self._advice(result))
        if isinstance(result, Sweep):
            self._swept_knobs = result.knobs
        self.renaming.inputs(result.inputs)  # A sentence can mention any of their names.
        self._unstudied = result
        if isinstance(result, Tabular):
            return cast(_R, self._tabular(result))
        return self._carried(result, "")

    def _restudied(self, result: Result) -> Any:
        if isinstance(result, Recommendation):
            return self._restudied(result.comparison)
        inputs = self.renaming.inputs(result.inputs)
        tables = {name: each.head(_MOST_JOBS) if "jobs" in name else each for name, each in inputs.tables.items()}
        policy, baseline = inputs.policies.get("config"), inputs.policies.get("baseline")
        given = {"policy": policy, "proposal": policy, "baseline": baseline, **tables}
        given |= {**inputs.options, **inputs.arguments}
        given["seeds"] = min(given.get("seeds", _MOST_SEEDS), _MOST_SEEDS)
        given |= {"table": next(iter(tables.values()), None), "vm_memory_mib": given.get("vm_memory")}
        study = getattr(import_module("slotwise"), result.study)
        if study in (compare, verify):
            later = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
            given |= {"baseline": Scenario(given["baseline"], tables["machines"], tables["jobs"])}
            given |= {"proposal": Scenario(given["policy"], *later), "machines": None, "jobs": None}
            given |= {"before": given["baseline"], "after": given["proposal"]}
        elif isinstance(result, Sweep):
            study = replay
        return study(**{name: given[name] for name in inspect.signature(study).parameters if name in given})

    def _formula(self, formula: Formula) -> _WrittenFormula:
        inputs, code = self.renaming.inputs(formula.inputs), self.renaming.code
        name = self.renaming.allowed.code(formula.name)
        machine = dict(inputs.tables["machines"].iloc[0]) if formula.machine else None
        submit_text = formula.submit_text and code.of(formula.submit_text)
        renamed = Formula(inputs.policies["config"], name, submit_text, machine, inputs.arguments["values"])
        text, latex = self.renaming.allowed.code(formula.text), ""
        with suppress(InputError):
            if renamed.text.lower() == text.lower():
                latex = renamed.latex
        return _WrittenFormula(inputs, machine, name, formula.meaning, text, latex, self._carried(formula.notes, ""))

    def _advice(self, advice: Advice) -> Advice:
        """The columns that make its groups are those of the jobs, under any header."""
        keys = self.renaming.table(advice.table[list(advice.by)])
        shown = self._carried(replace(advice, by=(), table=advice.table.drop(columns=list(advice.by))), "")
        return replace(shown, by=tuple(keys), table=keys.join(shown.table), enforcement=advice.enforcement)

    def _tabular(self, result: Tabular) -> Tabular:
        # Its owner may have added columns.
        table = self._table(result.table).rename(columns=lambda header: self.renaming.allowed.sentence(str(header)))
        table.attrs = {name: value for name, value in result.table.attrs.items() if isinstance(value, int)}
        notes = self._carried(result.table.attrs["notes"], "")
        return Tabular(marked(table, result.study, self.renaming.inputs(result.inputs), notes))

    def _carried(self, value: Any, field: str) -> Any:
        """Numbers as they are, and each text by the rule for its field."""
        match value:
            case str():
                return self._text(value, field)
            case Inputs():
                return self.renaming.inputs(value)
            case Policy():
                return self.renaming.policy(value)
            case pd.DataFrame():
                return self.renaming.table(value) if field in ("jobs", "classes") else self._table(value)
            case pd.Series():
                return with_text_cells(value, lambda cell: self._text(cell, field))
            case _ if _NEVER_SHOWN.match(type(value).__module__):
                return value
            case Mapping():
                key_field = "knob" if field == "ad" else ""
                return {self._carried(key, key_field): self._carried(item, field) for key, item in value.items()}
            case tuple() if hasattr(value, "_fields"):
                return type(value)(*map(self._carried, value, value._fields))
            case list() | tuple() | frozenset() | set():
                return type(value)(self._carried(item, field) for item in value)
        if is_dataclass(value) and not isinstance(value, type):
            names = (each.name for each in fields(value) if each.init)
            return replace(value, **{name: self._carried(getattr(value, name), name) for name in names})
        return value

    def _table(self, table: pd.DataFrame) -> pd.DataFrame:
        headers = {knob: self._text(knob, "knobs") for knob in self._swept_knobs if knob in table}
        columns = {headers.get(header, header): self._carried(table[header], header) for header in table}
        return pd.DataFrame(columns, table.index, copy=False)

    def _text(self, text: str, field: str) -> str:
        names, allowed = self.renaming.names, self.renaming.allowed
        if field == "job":
            return names.job(text)
        if field in ("file", "path") and names.is_file(text):
            return names.path(text)
        if field in _HOLD_NAMES and (pseudonym := names.known(text)):
            return pseudonym
        is_code = field in _HOLD_CODE or field in self._swept_knobs
        passed = allowed.code if is_code else allowed.sentence
        with suppress(NewNameError), names.with_no_new_name():
            if not names.real_ones_are_in(plain := passed(text)):
                return plain
        if result := self._unstudied:
            self._unstudied = None
            # The renamed inputs may be refused, if a rule reads a part of a name. The allow-list then has the word.
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                self._restated.add(_texts_in(self._restudied(result)))
        return self._restated.of(text) or passed(text)


def _texts_in(value: Any) -> Iterator[str]:
    match value:
        case str():
            yield value
        case pd.DataFrame():
            yield from _texts_in(
                [value[name].dropna().unique().tolist() for name in value if value[name].dtype.kind == "O"]
            )
            yield from value.attrs.get("notes", [])
        case Inputs() | Policy():
            return
        case _ if _NEVER_SHOWN.match(type(value).__module__):
            return
        case Mapping():
            yield from _texts_in([*value, *value.values()])
        case _ if is_dataclass(value):
            yield from _texts_in([getattr(value, each.name) for each in fields(value) if each.name != "jobs"])
        case list() | tuple():
            for item in value:
                yield from _texts_in(item)
