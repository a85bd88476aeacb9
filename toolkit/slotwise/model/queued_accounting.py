"""A job's submitter, limits and priority, where a transform, SUBMIT_ATTRS or an expression of its own decides them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Attribute, Expr, Literal, nodes
from slotwise.classad.vm import Array
from slotwise.figures import counted
from slotwise.inputs.accounting import ASSIGNED_SUBMITTER, submitter_names
from slotwise.inputs.tables import EXPRESSION_SUFFIX
from slotwise.model.history import column_of
from slotwise.model.queue_ads import QueueAds
from slotwise.model.submitted import column_named
from slotwise.policy.config import Config
from slotwise.rules.schedd.transforms import JobAd, Transform
from slotwise.rules.submit.memory import submit_attributes

ACCOUNTING_ATTRIBUTES: dict[str, Expr] = {
    "AccountingGroup": Attribute("Owner", "my"),
    "ConcurrencyLimits": Literal(""),
    "JobPrio": Literal(0),
}
"""Each with what stands for it in a job that lacks it."""
_OWN_COLUMNS = {"AccountingGroup": "group", "ConcurrencyLimits": "concurrency_limits", "JobPrio": "priority"}
_CHARGES = ("accountinggroup", "acctgroup", "acctgroupuser", "concurrencylimits")


def site_accounting(config: Config) -> dict[str, Expr]:
    """Those of the attributes that SUBMIT_ATTRS gives to jobs."""
    given = {name.lower(): tree for name, tree in submit_attributes(config).items()}
    return {name: given[name.lower()] for name in ACCOUNTING_ATTRIBUTES if name.lower() in given}


def has_accounting_expressions(config: Config, jobs: pd.DataFrame) -> bool:
    columns = (column_named(jobs, name + EXPRESSION_SUFFIX) for name in ACCOUNTING_ATTRIBUTES)
    return bool(site_accounting(config)) or any(column in jobs and jobs[column].notna().any() for column in columns)


def touch_accounting(transforms: Sequence[Transform]) -> bool:
    text = " ".join(command for transform in transforms for command in transform.commands).lower()
    return any(name in text for name in _CHARGES)


def restore_accounting(ads: QueueAds, recorded: Sequence[Transform]) -> None:
    """The jobs have been through these transforms, but a table that is not of ads may lack what they wrote."""
    names = [name for name in _CHARGES if name not in ads.names()]
    if not names or "clusterid" in ads.names() or not touch_accounting(recorded):
        return
    then = ads.copy()
    for transform in recorded:
        for name, codes in then.tried(transform, np.ones(len(ads.jobs), bool)).edits.items():
            then.commit(name, codes)
    for name in then.names().intersection(names):
        ads.commit(name, then.codes(name))


def with_accounting(ads: QueueAds, jobs: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """`jobs` is the table of those ads. Also returns a clause on each attribute that has no value before a match."""
    columns, left_out = {}, []
    for name, if_unset in ACCOUNTING_ATTRIBUTES.items():
        has_cell = column_of(jobs, _OWN_COLUMNS[name]).notna().to_numpy()
        rows = ads.changed_rows({name.lower()}) | (ads.expression_rows(name) & ~has_cell)
        if not rows.any():
            continue
        values = _values(ads, rows, name, if_unset).set_axis(jobs.index)
        if count := int(values[rows].isna().sum()):
            left_out.append(f"`{name}` has no value before a match for {counted(count, 'job')}, so it is not replayed")
        if name == "AccountingGroup":
            columns[ASSIGNED_SUBMITTER] = values.astype("str").mask(values == submitter_names(jobs))
        elif name == "ConcurrencyLimits":
            own = jobs.get("concurrency_limits", jobs.get(column_named(jobs, name)))
            columns["concurrency_limits"] = values.where(values.notna(), own).astype("str").mask(values == "")
        else:
            column = column_named(jobs, name)
            columns[column] = values.where(values.notna(), jobs.get(column)).astype("Int64")
    return jobs.assign(**columns), left_out


def _values(ads: QueueAds, rows: Array, name: str, if_unset: Expr) -> pd.Series:
    """With gaps on the other rows, and where it reads the machine or is not of its type."""

    def worked_out(job: JobAd) -> object:
        tree = job.get(name.lower(), if_unset)
        if any(isinstance(node, Attribute) and node.scope == "target" for node in nodes(tree)):
            return None
        value = value_of(tree, job)
        if name == "JobPrio":
            return int(value) if isinstance(value, int | float) and abs(value) < 2**31 else None
        return value if isinstance(value, str) else None

    places, values = ads.each(rows, worked_out)
    return pd.Series(np.array([*values, None], object)[places], dtype=object)
