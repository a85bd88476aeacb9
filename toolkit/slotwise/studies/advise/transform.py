"""Advice as job transforms, for a site that applies it itself. They write what condor_submit would."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.unparser import unparse
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS
from slotwise.metrics.advice import Advised
from slotwise.model.advised_jobs import growing_request, steps_of
from slotwise.model.history import column_of
from slotwise.model.request_sizes import BY_RELEASE, Enforcement
from slotwise.model.submitted import column_named
from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS
from slotwise.rules.submit.memory import SUBMIT

ATTRIBUTES = {
    "user": "(AcctGroupUser ?: Owner)",
    "group": "AcctGroup",
    "priority": "JobPrio",
    "request_gpus": "RequestGPUs",
    "request_disk_kib": "RequestDisk",
    "cpus": "RequestCpus",
}
"""The table's own columns that the schedd can read of a new job."""
_LAST_PART = 'split(AccountingGroup, ".")[size(split(AccountingGroup, ".")) - 1]'
_FROM_ACCOUNTING_GROUP = {
    "user": f"(AcctGroupUser ?: ifThenElse(isString(AccountingGroup), {_LAST_PART}, Owner))",
    "group": '(AcctGroup ?: ifThenElse(isString(AccountingGroup) && size(split(AccountingGroup, ".")) > 1, '
    f"substr(AccountingGroup, 0, -1 - size({_LAST_PART})), undefined))",
}
"""For a site whose users write +AccountingGroup themselves."""
_NAMES, _PREFIX = "JOB_TRANSFORM_NAMES", "MemoryAdvice"
_FOR_MEMORY = "(VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == 102"
_NEXT_STEP = (
    "EVALSET RequestMemory RetryRequestMemory[RetryRequestMemoryIndex?:0]",
    "EVALSET RetryRequestMemoryIndex MIN({size(RetryRequestMemory)-1, (RetryRequestMemoryIndex?:0)+1})",
)


def obstacle(advice: Advised, config: Config) -> str | None:
    """Why there is no transform, if there can be none."""
    if not KNOBS[_NAMES].exists_in(config.release):
        return "This release has no job transforms."
    for name in advice.by:
        is_attribute = name not in JOB_COLUMNS and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        if name not in ATTRIBUTES and (not is_attribute or name.endswith(EXPRESSION_SUFFIX)):
            return "There is no job transform, since the schedd cannot read the column that makes the groups."
    return None


def is_quotable(advice: Advised) -> pd.Series:
    """Releases differ on backslashes in a config's strings, and a `$` can start a macro."""

    def is_plain(cell: Any) -> bool:
        if isinstance(cell, str):
            return cell.isprintable() and not re.search(r'["\\$]', cell)
        return isinstance(cell, int | float) or pd.isna(cell)

    return advice.table[list(advice.by)].astype(object).map(is_plain).all(axis="columns")


def transform_config(advice: Advised, config: Config, jobs: pd.DataFrame) -> str:
    """Config lines for the access points, with a transform for each advised group. Empty if there is none."""
    table, keys = advice.table[(advice.table["reason"] == "") & is_quotable(advice)], [*advice.by, "cpus"]
    if table.empty or obstacle(advice, config):
        return ""
    stated, whole = (column_of(jobs, column_named(jobs, name)) for name in ("AcctGroupUser", "AccountingGroup"))
    attributes = ATTRIBUTES | (_FROM_ACCOUNTING_GROUP if (stated.isna() & whole.notna()).any() else {})
    names = [f"{_PREFIX}{number}" for number in range(1, len(table) + 1)]
    lines = [
        "# For config.d on the access points. Each transform replaces the memory request of one group's new jobs.",
        f"{_NAMES} = $({_NAMES}) {' '.join(names)}",
    ]
    for name, row in zip(names, table.to_dict("records"), strict=True):
        tests = [_test(attributes.get(key, key), row[key]) for key in keys]
        edits = _edits(steps_of(row["request_memory_mib"], row["retry_request_memory"]), advice.enforcement, config)
        commands = [f"REQUIREMENTS JobUniverse == 5 && {' && '.join(tests)}", *edits]
        lines += ["", f"JOB_TRANSFORM_{name} @=end", *(f"  {each}" for each in commands), "@end"]
    return "\n".join(lines) + "\n"


def _test(attribute: str, cell: Any) -> str:
    if pd.isna(cell):
        return f"isUndefined({attribute})"
    return f'{attribute} =?= "{cell}"' if isinstance(cell, str) else f"{attribute} == {unparse(as_tree(cell))}"


def _edits(steps_mib: Sequence[int], enforcement: Enforcement, config: Config) -> Iterator[str]:
    first_mib, *retries_mib = steps_mib
    if retries_mib and enforcement.retry == BY_RELEASE:
        request, release = growing_request(steps_mib, enforcement)
        yield f"SET RequestMemory {request}"
        yield f"SET PeriodicRelease {release} || ($(MY.PeriodicRelease:false))"
        return
    yield f"SET RequestMemory {first_mib}"
    if retries_mib:
        when = config.text("ON_EVICT_CHECK_RequestMemory_REQUIREMENTS", SUBMIT) or _FOR_MEMORY
        yield f"SET RetryRequestMemory {{{', '.join(map(str, retries_mib))}}}"
        # Only EVALSET reads the escape of the character that separates the lines.
        body = unparse(as_tree("\x1e".join([f"REQUIREMENTS {when}", *_NEXT_STEP])))
        yield "EVALSET TransformBody_RequestMemory " + body.replace("\x1e", "\\036")
        yield (
            'EVALSET TransformOnEvict ifThenElse(isUndefined(TransformOnEvict), "RequestMemory", '
            'ifThenElse(stringListIMember("RequestMemory", TransformOnEvict), TransformOnEvict, '
            'strcat(TransformOnEvict, " RequestMemory")))'
        )
