"""Which machines a proposal adds, takes out and refits, and so what must be bought."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from slotwise.figures import amount, counted, listed
from slotwise.inputs.tables import checked_jobs, checked_machines
from slotwise.model.spans import dot
from slotwise.model.stays import are_gone
from slotwise.results import Scenario

SIZES = ["cpus", "ram_mib", "gpus"]
_MOST_LISTED = 6


@dataclass(frozen=True, eq=False)
class HardwareChange:
    """Each table has a `name`, `count`, `cpus`, `ram_mib` and `gpus` for some rows of an inventory."""

    before: pd.DataFrame
    after: pd.DataFrame
    """The whole pool."""
    added: pd.DataFrame
    removed: pd.DataFrame
    refitted: pd.DataFrame
    """With today's sizes too, as `old_cpus` and so on."""

    def __bool__(self) -> bool:
        return bool(len(self.added) or len(self.removed) or len(self.refitted))

    @property
    def sentences(self) -> list[str]:
        if not self:
            return []
        found = [f"The pool goes from {pool_size(self.before)} to {pool_size(self.after)}."]
        for lead, table in (("Added", self.added), ("Taken out", self.removed)):
            counts = table.groupby(SIZES)["count"].sum().sort_values(ascending=False)
            if kinds := [_kind(count, *sizes) for sizes, count in counts.items()]:
                found.append(f"{lead}: {_some(kinds)}.")
        refits = pd.Series(map(_refit, self.refitted.to_dict("records")), self.refitted.index, object)
        counts = self.refitted["count"].groupby(refits).sum().sort_values(ascending=False, kind="stable")
        if kinds := [f"{counted(count, 'machine')} {refit}" for refit, count in counts.items()]:
            found.append(f"Refitted: {_some(kinds)}.")
        return found

    def growth(self, size: str) -> pd.Series:
        """Of each refitted row's machines."""
        return self.refitted[size] - self.refitted[f"old_{size}"]

    @property
    def to_buy(self) -> str:
        """Empty if nothing is. What is taken out is not set off against it."""
        parts = [pool_size(self.added)] if len(self.added) else []
        for size in SIZES:
            counts = self.refitted["count"].where(self.growth(size) > 0, 0)
            if total := int(dot(counts, self.growth(size))):
                parts.append(f"{_amount(size, total)} for {counted(counts.sum(), 'existing machine')}")
        return "; ".join(parts)


def hardware_change(before: Scenario, after: Scenario) -> HardwareChange:
    """Nobody refits a machine that has left the pool, so those count only if nothing else differs."""
    old, new = checked_machines(before.machines), checked_machines(after.machines)
    jobs = checked_jobs(before.jobs) if "until_s" in old or "until_s" in new else None
    return _between(old[~are_gone(old, jobs)], new[~are_gone(new, jobs)]) or _between(old, new)


def _between(old: pd.DataFrame, new: pd.DataFrame) -> HardwareChange:
    """Rows are paired by name. A machine that only gets another name is neither added nor taken out."""
    old, new = (
        table[["name"]].join(table.reindex(columns=["count", *SIZES]).fillna(0).astype("int64")) for table in (old, new)
    )
    paired = new.merge(old.add_prefix("old_"), left_on="name", right_on="old_name").drop(columns="old_name")
    paired["count"] = paired["count"].clip(upper=paired.pop("old_count"))
    differs = (paired[SIZES].to_numpy() != paired[[f"old_{size}" for size in SIZES]].to_numpy()).any(axis=1)
    kept = dict(zip(paired["name"], paired["count"], strict=True))
    went, came = (table.assign(count=table["count"] - table["name"].map(kept).fillna(0)) for table in (old, new))
    return HardwareChange(old, new, _beyond(came, went), _beyond(went, came), paired[differs & (paired["count"] > 0)])


def _beyond(rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """What is left of the rows when each of the others has cancelled a machine of its own sizes."""
    cancelled = rows.join(others.groupby(SIZES)["count"].sum().rename("others"), on=SIZES)["others"].fillna(0)
    left = (rows.groupby(SIZES)["count"].cumsum() - cancelled).clip(0, rows["count"])
    return rows.assign(count=left.astype("int64"))[left > 0]


def _some(kinds: list[str]) -> str:
    if len(kinds) > _MOST_LISTED:
        kinds[_MOST_LISTED:] = [counted(len(kinds) - _MOST_LISTED, "other kind")]
    return "; ".join(kinds)


def _amount(size: str, number: int) -> str:
    if size == "ram_mib":
        return f"{amount(number / 1024)} GiB of RAM"
    return counted(number, "core" if size == "cpus" else "GPU")


def pool_size(machines: pd.DataFrame) -> str:
    totals = {size: int(dot(machines["count"], machines[size])) for size in SIZES}
    sizes = [_amount(size, total) for size, total in totals.items() if total or size != "gpus"]
    return f"{counted(machines['count'].sum(), 'machine')} with {listed(sizes)}"


def _kind(count: int, cpus: int, ram_mib: int, gpus: int) -> str:
    parts = [_amount("cpus", cpus), f"{ram_mib:,} MiB"]
    if gpus:
        parts.append(_amount("gpus", gpus))
    return f"{counted(count, 'machine')} of {listed(parts)}"


def _refit(row: dict[Any, Any]) -> str:
    parts = []
    for size in (size for size in SIZES if row[size] != row[f"old_{size}"]):
        old = amount(row[f"old_{size}"] / 1024) if size == "ram_mib" else row[f"old_{size}"]
        parts.append(f"from {old} to {_amount(size, row[size])}")
    return listed(parts)
