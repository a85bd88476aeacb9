"""The inventory as a small table of classes, and the machines that edits of that table give."""

import fnmatch
import os
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.inputs.sheets.units import MIB_PER_UNIT
from slotwise.inputs.tables import MACHINE_COLUMNS, checked_machines
from slotwise.model.other_hardware import resized
from slotwise.model.pool import Pool
from slotwise.model.stays import are_gone
from slotwise.policy.policy import Policy, class_name_of, host_facts
from slotwise.policy.statements import Scope
from slotwise.views.explorer.config_text import policy_of, with_lines

FIELDS = {"count": "machines", "cpus": "cores", "ram_mib": "RAM"}
_TYPED = re.compile(r"(?P<sign>[-+x×*]?)\s*(?P<number>[1-9]\d{0,2}(?:,\d{3})+|\d+\.?\d*|\.\d+)\s*(?P<unit>[a-z]*)")
_MOST_BARE_GIB = 7000
"""A larger number with no unit was more likely meant as MiB."""
_OF_ONE_HOST = ("from_s", "until_s", "has_left", "recorded_busy", "startd_start_s", "Machine")


@dataclass(frozen=True)
class MachineClass:
    name: str
    count: int
    cpus: int
    ram_mib: int
    like: str = ""
    """For a new class, today's class whose config and other attributes it has."""

    def __str__(self) -> str:
        return f"{self.name}, {self.count:,} × {self.cpus} cores and {gib_text(self.ram_mib)} GiB"

    def with_typed(self, field: str, text: str) -> "MachineClass":
        """From a cell such as `24`, `+10`, `x2` or `512 GB`. RAM with no unit is in GiB."""
        found = _TYPED.fullmatch(text.strip().lower())
        units = {**MIB_PER_UNIT, "": 1024} if field == "ram_mib" else {"": 1}
        if not found or found["unit"] not in units:
            raise InputError(f"{excerpt(text)} is no number of {FIELDS[field]}", "Type a number, `+10` or `x2`")
        number, now = float(found["number"].replace(",", "")), getattr(self, field)
        if field == "ram_mib" and not found["unit"] and number > _MOST_BARE_GIB:
            raise InputError(f"{excerpt(text)} would be GiB of RAM", "If you mean MiB, type the unit too")
        amount = number * units[found["unit"]]
        value = {"": amount, "+": now + amount, "-": now - amount}.get(found["sign"], now * number)
        column = MACHINE_COLUMNS[field]
        if not column.least <= value <= column.most or (field != "ram_mib" and value % 1):
            cause = f"{excerpt(text)} comes to {value:,.10g}"
            raise InputError(cause, f"Give a whole number from {column.least:,} to {column.most:,}")
        return replace(self, **{field: round(value)})


Edits = tuple[MachineClass, ...]
"""The classes that differ from today's, and the new ones."""


class Inventory:
    """Today's machines by class, with most cores first. One that has left the pool is neither counted nor refitted."""

    def __init__(self, pool: Pool, policy: Policy, jobs: pd.DataFrame | None = None) -> None:
        self.table, self._policy = pool.classes, policy
        is_gone = are_gone(pool.classes, jobs)[pool.machines["class_row"]]
        hosts = pool.machines.assign(label=pool.class_labels, has_left=is_gone & ~is_gone.all())
        hosts = hosts.drop_duplicates("class_row").set_index("class_row")
        self._configured_rows = hosts.index[hosts["has_config"]]
        self._rows = {label: own.index for label, own in hosts.groupby("label", sort=False)}
        self._present = {
            label: _typical_first(own["ram_mib"])
            for label, own in hosts[~hosts["has_left"]].groupby("label", sort=False)
        }
        classes = [
            MachineClass(str(label), int(own["count"].sum()), int(own["cpus"].iloc[0]), int(own["ram_mib"].iloc[0]))
            for label, own in ((label, self.table.loc[rows]) for label, rows in self._present.items())
        ]
        self.classes = {each.name: each for each in sorted(classes, key=lambda each: -each.count * each.cpus)}
        self.scopes, self.misreached = cache(self._scopes), lru_cache(4)(self._misreached)

    def classes_with(self, edits: Edits) -> dict[str, MachineClass]:
        return self.classes | {each.name: each for each in edits}

    def row_name(self, class_name: str) -> str:
        """That of a typical machine of the class."""
        return self.table["name"][self._present[class_name][0]] if class_name in self.classes else class_name

    def edited(self, edits: Edits, new: MachineClass) -> Edits:
        """A class that is as today again, or a new one with no machines, is no edit. They come in the table's order."""
        classes = self.classes_with((*edits, new)).values()
        return tuple(each for each in classes if (each.count if each.like else each != self.classes[each.name]))

    def new_class(self, edits: Edits, name: str, like: str, policy: Policy) -> MachineClass:
        classes = self.classes_with(edits)
        if not re.fullmatch(r"\w[\w. -]{0,39}", name):
            raise InputError(f"{excerpt(name)} is no name for a class", "Use up to 40 letters, digits, dots and dashes")
        if name.lower() in {each.lower() for each in (*classes, *self.table["name"])}:
            raise InputError(f"there is already a class or machine called {excerpt(name)}", "Choose another name")
        model, like = classes[like], classes[like].like or like
        meant = {name, f"{name}*", *policy.classes_of([class_name_of(self.table.loc[self._present[like][0]])])}
        if strays := sorted(policy.classes_of([name, f"{name}-1"]) - meant):
            raise InputError(f"the lines for {excerpt(strays[0])} would reach that name too", "Choose another name")
        return replace(model, name=name, count=1, like=like)

    def that_apply(self, edits: Edits) -> Edits:
        """Of edits that were made on other inputs."""
        return tuple(each for each in edits if (each.like or each.name) in self.classes)

    def machines_with(self, edits: Edits) -> pd.DataFrame:
        table, added = self.table, []
        for new in edits:
            old = self.classes[new.like or new.name]
            rows = self._present[old.name]
            if new.like:
                added.append(_copy_of(self._sized(self.table, rows[:1], old, new), rows[0], new.name, new.count))
                continue
            table = self._sized(table, rows, old, new)
            counts, gained = table["count"][rows], new.count - old.count
            if gained > 0 and (counts.iloc[0] == 1 or table.filter(["from_s", "until_s"]).loc[rows[0]].notna().any()):
                # A machine keeps its name, which jobs may ask for, and the new ones are there all the time.
                added.append(_copy_of(table, rows[0], self._added_name(old.name), gained))
            elif gained > 0:
                table.loc[rows[0], "count"] += gained
            else:
                table.loc[rows, "count"] = (new.count - counts.cumsum() + counts).clip(0, counts)
        machines = pd.concat([table, *added], ignore_index=True)
        machines.attrs = self.table.attrs
        return checked_machines(machines)

    def edits_to(self, machines: pd.DataFrame) -> Edits:
        """Those that give this table, or InputError."""
        other = checked_machines(machines)
        edits: Edits = ()
        left = other.set_index("name")
        for old in self.classes.values():
            own = left.index.intersection([*self.table["name"][self._present[old.name]], self._added_name(old.name)])
            cpus, ram_mib = left.reindex([self.row_name(old.name)])[["cpus", "ram_mib"]].fillna(0).iloc[0]
            edits = self.edited(edits, MachineClass(old.name, int(left["count"][own].sum()), int(cpus), int(ram_mib)))
            left = left.drop(own)
        by_config = {class_name_of(self.table.loc[self._present[name][0]]): name for name in self.classes}
        for name, row in left.drop(self.table["name"], errors="ignore").iterrows():
            if like := by_config.get(row.get("config_of", "")):
                edits += (MachineClass(str(name), int(row["count"]), int(row["cpus"]), int(row["ram_mib"]), like),)
        if any(not each.cpus for each in edits) or not _are_alike(self.machines_with(edits), other):
            raise InputError("the table of hardware cannot show this study's other machines", "Use its .compare()")
        return edits

    def _misreached(self, class_name: str, edits: Edits) -> list[str]:
        """The rows that lines for this class's scopes would miss, or reach though they do not have its config."""
        table, scopes = self.machines_with(edits), self.scopes(class_name)
        names = {str(scope.machine_class) for scope in scopes}
        if not all(name.isprintable() for name in names):
            return [class_name]
        probe = policy_of(self._policy, with_lines("", "MEMORY", ["MEMORY = 1"], scopes))
        own = set(self.table["name"][self._rows[class_name]]) if class_name in self.classes else {class_name}
        own |= {self._added_name(class_name)}
        wrong = []
        for row in table[table["count"] > 0].filter(["name", "count", "config_of"]).to_dict("records"):
            host = row["name"] if row["count"] == 1 else f"{row['name']}-1"
            is_reached = not names.isdisjoint(probe.classes_of([host, class_name_of(row)]))
            if is_reached != (row["name"] in own) and not (is_reached and class_name_of(row) in own):
                wrong.append(row["name"])
        return wrong

    def _sized(self, table: pd.DataFrame, rows: pd.Index, old: MachineClass, new: MachineClass) -> pd.DataFrame:
        """A figure that was not edited stays as each machine has it."""
        is_own = table.index.isin(rows)
        cpus = table["cpus"].mask(is_own & (new.cpus != old.cpus), new.cpus)
        sized = resized(table, cpus, table["ram_mib"].mask(is_own & (new.ram_mib != old.ram_mib), new.ram_mib))
        if new.cpus != old.cpus and "cpus_are_advertised" in table:
            # Cores from slot ads are taken to have been through NUM_CPUS. One that is a number would hide the new ones.
            for row in rows.intersection(self._configured_rows):
                if self._policy.resolved(host_facts(sized.loc[row])).text("NUM_CPUS") == str(old.cpus):
                    sized.loc[row, "cpus_are_advertised"] = False
        return sized

    def _added_name(self, class_name: str) -> str:
        return f"{self.row_name(class_name)}-added"

    def _scopes(self, class_name: str) -> tuple[Scope, ...]:
        """For lines that reach this class and no other: its configs' names, a pattern, or the machines' names."""
        if class_name not in self.classes:
            return (Scope("execute", f"{class_name}*"),)  # Its machines are numbered if there are several.
        rows, members = self.table.loc[self._rows[class_name]], pd.Series(dict(self._policy.class_members))
        own = list(rows["name"])
        is_own = members.index.isin(own)
        shared = set(members[~is_own])
        names = [name for name in dict.fromkeys(members[is_own]) if name not in shared]
        rest = [name for name in own if members.get(name) not in names]
        pattern = f"{os.path.commonprefix(rest)}*"  # noqa: RUF071 (these are no paths)
        if len(rest) > 1 and len(fnmatch.filter(self.table["name"].str.lower(), pattern.lower())) == len(rest):
            rest = [pattern]
        elif "config_of" in rows:  # Such a row's name is that of no config, and its machines are numbered.
            rest += [f"{name}-*" for name in rows["name"][rows["config_of"].notna() & (rows["count"] > 1)]]
        # A config that several machines share goes by the name of one. As a pattern, that name means it alone.
        names += [f"{name[:-1]}[{name[-1]}]" if name in shared else name for name in rest]
        return tuple(Scope("execute", name) for name in names)


def gib_text(mib: int) -> str:
    return f"{mib / 1024:.1f}".removesuffix(".0")


def _typical_first(ram_mib: pd.Series) -> pd.Index:
    return (ram_mib - ram_mib.median()).abs().sort_values(kind="stable").index


def _copy_of(table: pd.DataFrame, row: int, name: str, count: int) -> pd.DataFrame:
    copy = table.loc[[row]].drop(columns=list(_OF_ONE_HOST), errors="ignore")
    return copy.assign(name=name, count=count, config_of=class_name_of(table.loc[row]))


def _are_alike(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    cells = [table.astype(object).where(table.notna(), None).to_numpy() for table in first.align(second)]
    return bool(np.array_equal(*cells))
