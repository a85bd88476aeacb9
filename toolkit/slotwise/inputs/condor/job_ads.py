"""Job ads to the jobs table: each job as it was submitted, and what the history says became of it."""

import re
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.tree import Literal, nodes
from slotwise.classad.values import Special
from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.accounting import NICE_GROUP, group_and_user
from slotwise.inputs.condor.ad_columns import AdOrigin, attribute_columns, expressions
from slotwise.inputs.condor.ads import Ads, Array, names_read_by, tree_of
from slotwise.inputs.condor.job_runs import RUN_ATTRIBUTES, Runs
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS
from slotwise.rules.attributes import UNIVERSES, UNIVERSES_WITHOUT_SLOTS

PERIODIC = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate")
_SHADOWED = ("Group", "Priority")
"""A site's own attributes that have the names of columns."""
NEEDED = (
    *("ClusterId", "ProcId", "GlobalJobId", "QDate", "Owner", "User", "JobUniverse", "JobVMMemory", "CpusProvisioned"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "DiskUsage", "Requirements", "Rank"),
    *("TransformBody_RequestMemory", "RetryRequestMemory", *PERIODIC, *RUN_ATTRIBUTES),
    *("AccountingGroup", "AcctGroup", "AcctGroupUser", "NiceUser", "JobPrio", "ConcurrencyLimits", *_SHADOWED),
)
_NEEDED_KEYS = {name.lower() for name in NEEDED}
_KEPT_TOO = ("clusterid", "procid", "jobuniverse", "accountinggroup", "acctgroup", "acctgroupuser", "niceuser")
_CONSTANTS = (int, float, bool, Special)

# What the run wrote, and what is private. A job must meet the policy as it was submitted.
_NOT_AS_SUBMITTED = re.compile(
    r"(activation|block(read|write)|bytes(sent|recvd)|committed|cumulative|recent|exit(by|code|status|signal)"
    r"|remote(host|sys|user|wall|slot)|last(hold|job|match|public|rej|release|remote|suspension|vacate)|enteredcurrent"
    r"|num(ckpts|holds|job|restarts|shadow|system|vacates|(in|out)puttransfer)|total(submit|suspensions)|firstjob"
    r"|transfer(?!inputsize)|job(current|last|start|finished|runcount|submit|lease)|machineattr|statslifetime|startd"
    r"|(hold|vacate|release|remove)reason|residentset|proportionalset|imagesize|initialwait|transform(body|onevict)"
    r"|retryrequest|autocluster|x509userproxy(?!vo|first)|authtoken(id|subject)|assigned|condor|onexit|termination"
    r"|executedir|stream(out|err)|publicclaim|claimid|submit_|dagman|dagparent|recorded_|match_|chirp|periodic\w*reason).*"
    r"|.*(provisioned|_expr)|(cpus|disk|memory|gpus\w*)usage(_raw)?|shadowbday|toe|mytype|targettype|currenttime"
    r"|args|arguments|env|environment|cmd|iwd|in|out|err|userlog|(current|min|max|origmax)hosts|origcmd|origiwd"
    r"|leavejobinqueue|jobnotification|notifyuser"
)


def is_wanted(key: str) -> bool:
    return key in _NEEDED_KEYS or _is_attribute(key)


def _is_attribute(key: str) -> bool:
    """Whether it gets a column under its own name."""
    if key in _NEEDED_KEYS or key in JOB_COLUMNS:
        return key in _KEPT_TOO
    return key.isidentifier() and not _NOT_AS_SUBMITTED.fullmatch(key)


def jobs_from(ads: Ads, file: str, remarks: Remarks) -> tuple[pd.DataFrame, AdOrigin]:
    """The usable jobs, in the order in which they were submitted."""
    submit_s = ads.number("QDate")
    if (is_undated := np.isnan(submit_s)).any():
        advice = "Give the output of `condor_history -long`, with all attributes"
        raise InputError("this ad has no QDate", advice, ads.place(int(is_undated.argmax())))
    runs = Runs(ads)
    jobs = pd.DataFrame({"submit_s": submit_s, "cluster": ads.number("ClusterId"), "proc": ads.number("ProcId")})
    jobs["proc"] = jobs["proc"].fillna(0)
    jobs["schedd"] = ads.string("GlobalJobId").str.replace(r"(?s)#.*", "", regex=True)
    names = _names(jobs)
    reasons = {
        "it is in the input twice": _is_repeat(jobs, runs, ads),
        "its universe does not use the pool's slots": np.isin(ads.number("JobUniverse"), UNIVERSES_WITHOUT_SLOTS),
    }
    is_usable = remarks.leave_out_where(names, reasons | runs.unusable())
    rows = jobs[is_usable].sort_values(["submit_s", "cluster", "proc", "schedd"]).index.to_numpy()
    columns = {"job": names, "submit_s": submit_s} | _accounting(ads) | runs.columns()
    table = pd.DataFrame(columns).take(rows).reset_index(drop=True)
    table = table.assign(**_requests(ads, rows, runs, remarks))
    runs.remark_on(rows, remarks)
    own = {name + EXPRESSION_SUFFIX: _periodic(ads, name, rows) for name in PERIODIC}
    own |= {name + EXPRESSION_SUFFIX: expressions(ads, name, rows) for name in _SHADOWED}
    own["ConcurrencyLimits_expr"] = expressions(ads, "ConcurrencyLimits", rows, unless=(*_CONSTANTS, str))
    texts = [*(table[name] for name in table if name.endswith(EXPRESSION_SUFFIX)), *own.values()]
    read = names_read_by(tree_of(text) for column in texts for text in column.dropna().unique())
    attributes = attribute_columns(ads, list(filter(_is_attribute, ads.names)), rows, remarks, first=read)
    # With every column of ours in place, no attribute can be taken for a misspelling of one.
    return pd.concat([table, pd.DataFrame(own | attributes)], axis="columns"), AdOrigin(file, ads=ads, rows=rows)


def _accounting(ads: Ads) -> dict[str, Any]:
    owner, stated_user = ads.string("Owner", "User"), ads.string("AcctGroupUser", "Owner")
    if "accountinggroup" in ads.names:
        submitter = ads.string("AccountingGroup")
    else:  # Only some attributes were saved, and condor_submit makes it of these two.
        submitter = (ads.string("AcctGroup") + "." + stated_user).fillna(ads.string("AcctGroupUser"))
    group, user = group_and_user(submitter, stated_user)
    # Before 8.9.9 a nice user's job had no AccountingGroup, and the schedd added the prefix.
    group = group.mask(user.isna() & (ads.number("NiceUser") > 0), NICE_GROUP)
    user, priority, limits = user.fillna(owner), ads.number("JobPrio"), ads.string("ConcurrencyLimits")
    return {
        "user": user,
        "group": group,
        "priority": np.trunc(priority).clip(-(2**31), 2**31 - 1),
        "concurrency_limits": limits,
    } | ({} if user.equals(owner) else {"Owner": owner.fillna(user)})


def _names(jobs: pd.DataFrame) -> pd.Series:
    """Cluster.Proc, after the schedd's name if there are several."""
    cluster, proc = (jobs[name].clip(-1, 2**53).round().astype("Int64").astype(str) for name in ("cluster", "proc"))
    names = (cluster + "." + proc).fillna(jobs.index.to_series().astype(str))
    return (jobs["schedd"] + "#" + names).fillna(names) if jobs["schedd"].nunique() > 1 else names


def _is_repeat(jobs: pd.DataFrame, runs: Runs, ads: Ads) -> Array:
    """Of a job's records, the one that stays is of its end, and from the form that tells most."""
    key = ["submit_s", "cluster", "proc"]
    merits = {"ended": runs.has_left, "full": ads.has("GlobalJobId") & ~ads.is_evaluated(), "raw": runs.has_raw_peak}
    merits["time"] = ads.number("EnteredCurrentStatus")
    alike = jobs.assign(**merits)[jobs.duplicated(key, keep=False) & jobs["cluster"].notna()]
    alike = alike.sort_values(list(merits), ascending=False, kind="stable")
    alike["schedd"] = alike["schedd"].fillna(alike.groupby(key, dropna=False)["schedd"].transform("first"))
    return jobs.index.isin(alike.index[alike.duplicated([*key, "schedd"])])


def _requests(ads: Ads, rows: Array, runs: Runs, remarks: Remarks) -> dict[str, Any]:
    # An expression is kept as one: read after the run, it would give another value than it did before.
    request_expr = expressions(ads, "RequestMemory", rows, unless=(*_CONSTANTS, str))
    is_constant = np.zeros(len(ads), bool)
    is_constant[rows] = request_expr.isna()
    request_mib = _as_submitted(ads.number("RequestMemory", where=is_constant), ads, runs, remarks)[rows]
    is_vm = ads.number("JobUniverse") == UNIVERSES["vm"]
    return {
        "cpus": np.ceil(np.nan_to_num(ads.positive("RequestCpus", "CpusProvisioned"), nan=1))[rows],
        "request_memory_mib": request_mib,
        "request_memory_expr": request_expr,
        "request_gpus": np.ceil(ads.number("RequestGPUs"))[rows],
        "request_disk_kib": ads.positive("RequestDisk")[rows],
        "vm_memory_mib": ads.number("JobVMMemory", where=is_vm, positive=True)[rows],
        "requirements_expr": _unless_evaluated(ads, "Requirements", rows),
        "rank_expr": expressions(ads, "Rank", rows, unless=(*_CONSTANTS, str)),
        "retry_request_memory": _retries_left(ads, rows, np.nan_to_num(request_mib)),
    }


def _as_submitted(request_mib: Array, ads: Ads, runs: Runs, remarks: Remarks) -> Array:
    """Undoes what can be told of a request that was evaluated after the run."""
    is_evaluated = ads.is_evaluated() & ~np.isnan(request_mib)
    if not is_evaluated.any():
        return request_mib
    follows_usage = is_evaluated & (request_mib == ads.number("MemoryUsage", where=is_evaluated))
    passes_slot = is_evaluated & ~follows_usage & (request_mib > runs.slot_mib)
    remarks.warn(
        "-af and condor_adstash give RequestMemory as it read after the run, which for an expression is not what the "
        "job asked for. `condor_history -long` keeps the expression."
    )
    if count := int(follows_usage.sum()):
        remarks.notes.append(f"For {counted(count, 'job')} it equals MemoryUsage, and is taken as the default.")
    if count := int(passes_slot.sum()):
        remarks.notes.append(f"For {counted(count, 'job')} it is above the slot's size, which stands in for it.")
    return np.select([follows_usage, passes_slot], [np.nan, runs.slot_mib], request_mib)


def _periodic(ads: Ads, name: str, rows: Array) -> pd.Series:
    """Older releases write `false` into every job."""
    texts = _unless_evaluated(ads, name, rows)
    return texts.mask(texts.isin(["false", "0", "undefined"]))


def _unless_evaluated(ads: Ads, name: str, rows: Array) -> pd.Series:
    """What a condition came to after the run says nothing of the run."""
    texts = expressions(ads, name, rows)
    return texts.mask(ads.is_evaluated()[rows] & texts.isin(["true", "false", "undefined", "error"]))


def _retries_left(ads: Ads, rows: Array, request_mib: Array) -> pd.Series:
    """condor_submit stores retry_request_memory as a transform. The ad shows the last request, so earlier steps go."""
    step = ads.string("TransformBody_RequestMemory").take(rows).reset_index(drop=True).dropna()
    cases = pd.DataFrame({"step": step.str.extract("SET RequestMemory ([^\x1e\n]+)", expand=False).dropna()})
    cases = cases.assign(sizes=expressions(ads, "RetryRequestMemory", rows[cases.index]).fillna("").to_numpy())
    retries = np.full(len(rows), None)
    for (text, sizes, request), group in cases.groupby(["step", "sizes", request_mib[cases.index]]):
        is_number = re.fullmatch("[0-9]{1,18}", text)
        listed = [node.value for node in nodes(tree_of(text if is_number else sizes or "0")) if type(node) is Literal]
        left = ", ".join(str(size) for size in listed if isinstance(size, int) and size > request)
        retries[group.index] = (left or None) if is_number or sizes else text
    return pd.Series(retries, dtype="str")
