"""Job ads to the jobs table: each job as it was submitted, and what the history says became of it."""

import re
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, all_of, terms
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Special
from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.accounting import NICE_GROUP, group_and_user
from slotwise.inputs.condor.ad_columns import AdOrigin, attribute_columns, expressions
from slotwise.inputs.condor.ads import Ads, Array, names_read_by, tree_of
from slotwise.inputs.condor.job_retries import LOGGED_FIRST_REQUEST, RETRY_ATTRIBUTES, Retries
from slotwise.inputs.condor.job_runs import RUN_ATTRIBUTES, Runs
from slotwise.inputs.condor.job_stops import IDLE, RUNNING, STOP_ATTRIBUTES, Stops
from slotwise.inputs.condor.parallel_jobs import PARALLEL_ATTRIBUTES, one_row_a_slot, rows_that_time
from slotwise.inputs.condor.queued_jobs import remark_on_short_histories, with_usual_runtimes, within_history
from slotwise.inputs.notes import Remarks
from slotwise.inputs.overlaps import TWICE
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS
from slotwise.rules.attributes import UNIVERSES, UNIVERSES_WITHOUT_SLOTS

PERIODIC = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate")
_SHADOWED = ("Group", "Priority")
"""A site's own attributes that have the names of columns."""
NEEDED = (
    *("ClusterId", "ProcId", "GlobalJobId", "QDate", "Owner", "User", "JobUniverse", "JobVMMemory", "CpusProvisioned"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "DiskUsage", "Requirements", "Rank"),
    *(*PERIODIC, *RUN_ATTRIBUTES, *STOP_ATTRIBUTES, *RETRY_ATTRIBUTES, *PARALLEL_ATTRIBUTES),
    *("AccountingGroup", "AcctGroup", "AcctGroupUser", "NiceUser", "JobPrio", "ConcurrencyLimits", *_SHADOWED),
)
_NEEDED_KEYS = {name.lower() for name in (*NEEDED, LOGGED_FIRST_REQUEST)}
_KEPT_TOO = {"clusterid", "procid", "jobuniverse", "accountinggroup", "acctgroup", "acctgroupuser", "niceuser"}
_KEPT_TOO |= {"nextrequestmemory", "maxrequestmemory", "deferraltime", "wantparallelscheduling"}
_KEY = ["queued_s", "cluster", "proc"]
_CONSTANTS = (int, float, bool, Special)
_USAGE = ("memoryusage", "residentsetsize", "residentsetsize_raw", "memoryprovisioned")
_STOPS = ("holdreasoncode", "lastholdreasoncode", "numholds", "numvacates")
_AT_FIRST: dict[str, Expr] = dict.fromkeys([*_USAGE, *_STOPS], UNDEFINED_LITERAL)
_AT_FIRST |= {"numjobstarts": Literal(0), "numshadowstarts": Literal(0), "jobstatus": Literal(IDLE)}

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
    r"|leavejobinqueue|stage(in|out)(start|finish)|allremotehosts|jobnotification|notifyuser"
)


def is_wanted(key: str) -> bool:
    return key in _NEEDED_KEYS or _is_attribute(key)


def _is_attribute(key: str) -> bool:
    """Whether it gets a column under its own name."""
    if key in _NEEDED_KEYS or key in JOB_COLUMNS:
        return key in _KEPT_TOO
    return key.isidentifier() and not _NOT_AS_SUBMITTED.fullmatch(key)


def jobs_from(ads: Ads, file: str, remarks: Remarks) -> tuple[pd.DataFrame, AdOrigin]:
    """The usable jobs, in the order in which they could first run."""
    table, runs = _usable_jobs(ads, remarks)
    rows = table.index.to_numpy()
    ads.forget_values()
    table = table.reset_index(drop=True).assign(**_requests(ads, rows))
    runs.remark_on(rows, remarks)
    own = {name + EXPRESSION_SUFFIX: _periodic(ads, name, rows) for name in PERIODIC}
    own |= {name + EXPRESSION_SUFFIX: expressions(ads, name, rows) for name in _SHADOWED}
    own["ConcurrencyLimits_expr"] = expressions(ads, "ConcurrencyLimits", rows, unless=(*_CONSTANTS, str))
    texts = [*(table[name] for name in table if name.endswith(EXPRESSION_SUFFIX)), *own.values()]
    read = names_read_by(tree_of(text) for column in texts for text in column.dropna().unique())
    attributes = attribute_columns(ads, list(filter(_is_attribute, ads.names)), rows, remarks, first=read)
    # With every column of ours in place, no attribute can be taken for a misspelling of one.
    table = pd.concat([table, pd.DataFrame(own | attributes, copy=False)], axis="columns")
    return table, AdOrigin(file, ads=ads, rows=rows)


def _usable_jobs(ads: Ads, remarks: Remarks) -> tuple[pd.DataFrame, Runs]:
    """What follows from the run, indexed by the ads' rows."""
    ids, runs = _ids(ads), Runs(ads)
    clusters = ids.groupby(["schedd", "cluster"], dropna=False).ngroup().where(ids["cluster"].notna()).to_numpy()
    requests, stops = _requests_and_stops(ads, ids, clusters, runs, remarks)
    was_held, has_run = stops.was_held_at_first(), runs.has_run()
    timing = rows_that_time(ads, clusters, has_run & ~np.isnan(runs.runtime_s))
    table = pd.DataFrame(runs.columns(stops), copy=False).take(timing).reset_index(drop=True)
    table = table.assign(job=_names(ids), submit_s=runs.entry_s(was_held), **_accounting(ads), **requests)
    is_waiting = (runs.status == IDLE) & (table["submit_s"].to_numpy() <= runs.now_s)
    is_timed = has_run[timing] & ~np.isnan(runs.runtime_s[timing]) & (runs.status != IDLE)
    reasons = {
        TWICE: _is_repeat(ids, runs, ads),
        "its universe does not use the pool's slots": np.isin(ads.number("JobUniverse"), UNIVERSES_WITHOUT_SLOTS),
    }
    is_waiting &= (is_timed & ~np.any(list(reasons.values()), axis=0)).any()  # Others must show how long it takes.
    reasons |= {
        "it never ran": ~has_run[timing] & ~is_waiting,
        "it has not ended, so its run time is not known": ~is_timed & ~is_waiting & (runs.status <= RUNNING),
        "its run time was not recorded": ~is_timed & ~is_waiting,
    }
    is_usable = remarks.leave_out_where(table["job"], reasons)
    order = ids.assign(submit_s=table["submit_s"])[is_usable].sort_values(["submit_s", "cluster", "proc", "schedd"])
    table = with_usual_runtimes(table.take(order.index), clusters[order.index], remarks)
    table = within_history(table, runs.left_s()[table.index], remarks)
    remark_on_short_histories(table, ids["schedd"][table.index], remarks)
    if count := int((was_held & has_run)[table.index].sum()):
        remarks.notes.append(
            f"No ad says when a job was released. For {counted(count, 'job')} held before running, the start is taken "
            "as the release."
        )
    return one_row_a_slot(table, ads, remarks), runs


def _ids(ads: Ads) -> pd.DataFrame:
    queued_s = ads.number("QDate")
    if (is_undated := np.isnan(queued_s)).any():
        advice = "Give the output of `condor_history -long`, with all attributes"
        raise InputError("this ad has no QDate", advice, ads.place(int(is_undated.argmax())))
    return pd.DataFrame(
        {
            "queued_s": queued_s,
            "cluster": ads.number("ClusterId"),
            "proc": np.nan_to_num(ads.number("ProcId")),
            "schedd": ads.string("GlobalJobId").str.replace(r"(?s)#.*", "", regex=True),
        }
    )


def _requests_and_stops(
    ads: Ads, ids: pd.DataFrame, clusters: Array, runs: Runs, remarks: Remarks
) -> tuple[dict[str, Any], Stops]:
    """The two belong together: a kill is told by the request, and the first request by the kills."""
    # An expression is kept as one: read after the run, it would give another value than it did before.
    formulas = expressions(ads, "RequestMemory", np.arange(len(ads)), unless=(*_CONSTANTS, str))
    is_formula = formulas.notna().to_numpy()
    last_mib = _as_submitted(ads.number("RequestMemory", where=~is_formula), ads, runs, remarks)
    was_stopped = (ads.number("NumJobStarts") > 1) | ~np.isnan(ads.number("HoldReasonCode", "LastHoldReasonCode"))
    at_first_mib = ads.number("RequestMemory", where=is_formula & was_stopped, given=_AT_FIRST)
    is_over, retries = runs.peak_mib > np.fmin(last_mib, runs.slot_mib), Retries(ads, last_mib)
    stops = Stops(ads, is_over, is_over | (runs.peak_mib > at_first_mib), retries.steps_shown)
    known_mib = retries.of_siblings(clusters, stops.retries > 0)
    known_mib[known_mib >= runs.peak_mib] = np.nan
    if ads.count(LOGGED_FIRST_REQUEST):  # A log and a history may both have the job.
        logged = ids.assign(mib=ads.number(LOGGED_FIRST_REQUEST)).groupby(_KEY)["mib"].transform("first")
        known_mib = logged.fillna(pd.Series(known_mib)).to_numpy()
    first_mib, lines, earlier = retries.undone(stops.retries, known_mib)
    # Such a job fits its request, which someone must have raised.
    was_edited = ~np.isnan(last_mib) & ~is_over & ~stops.ends_killed
    earlier += (stops.kills - stops.retries) * was_edited
    return {
        "request_memory_mib": first_mib,
        "request_memory_expr": formulas,
        "retry_request_memory": lines,
        "recorded_earlier_kills": np.where(earlier > 0, earlier, np.nan),
    }, stops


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
    merits = {"ended": runs.has_left, "full": ads.has("GlobalJobId") & ~ads.is_evaluated(), "raw": runs.has_raw_peak}
    merits["time"] = ads.number("EnteredCurrentStatus")
    alike = jobs.assign(**merits)[jobs.duplicated(_KEY, keep=False) & jobs["cluster"].notna()]
    alike = alike.sort_values(list(merits), ascending=False, kind="stable")
    alike["schedd"] = alike["schedd"].fillna(alike.groupby(_KEY, dropna=False)["schedd"].transform("first"))
    return jobs.index.isin(alike.index[alike.duplicated([*_KEY, "schedd"])])


def _requests(ads: Ads, rows: Array) -> dict[str, Any]:
    is_vm = ads.number("JobUniverse") == UNIVERSES["vm"]
    return {
        "cpus": np.ceil(np.nan_to_num(ads.positive("RequestCpus", "CpusProvisioned"), nan=1))[rows],
        "request_gpus": np.ceil(ads.number("RequestGPUs"))[rows],
        "request_disk_kib": ads.positive("RequestDisk")[rows],
        "vm_memory_mib": ads.number("JobVMMemory", where=is_vm, positive=True)[rows],
        "requirements_expr": _without_deferral(_unless_evaluated(ads, "Requirements", rows)),
        "rank_expr": expressions(ads, "Rank", rows, unless=(*_CONSTANTS, str)),
    }


def _as_submitted(request_mib: Array, ads: Ads, runs: Runs, remarks: Remarks) -> Array:
    """Undoes what can be told of a request that was evaluated after the run."""
    is_evaluated = ads.is_evaluated() & ~np.isnan(request_mib)
    if not is_evaluated.any():
        return request_mib
    follows_usage = is_evaluated & (request_mib == ads.number("MemoryUsage", where=is_evaluated))
    passes_slot = is_evaluated & ~follows_usage & (request_mib > runs.slot_mib)
    remarks.warn(
        "-af and condor_adstash evaluate RequestMemory after the run. If it was an expression, the job may have "
        "asked for another size. `condor_history -long` keeps the expression."
    )
    if count := int(follows_usage.sum()):
        remarks.notes.append(
            f"For {counted(count, 'job')} RequestMemory equals MemoryUsage, and is taken as the default."
        )
    if count := int(passes_slot.sum()):
        remarks.notes.append(
            f"For {counted(count, 'job')} RequestMemory is above the slot's size, which stands in for it."
        )
    return np.select([follows_usage, passes_slot], [np.nan, runs.slot_mib], request_mib)


def _periodic(ads: Ads, name: str, rows: Array) -> pd.Series:
    """Older releases write `false` into every job."""
    texts = _unless_evaluated(ads, name, rows)
    return texts.mask(texts.isin(["false", "0", "undefined"]))


def _unless_evaluated(ads: Ads, name: str, rows: Array) -> pd.Series:
    """What a condition came to after the run says nothing of the run."""
    texts, is_evaluated = expressions(ads, name, rows), ads.is_evaluated()[rows]
    if not is_evaluated.any():
        return texts
    return texts.mask(is_evaluated & texts.isin(["true", "false", "undefined", "error"]))


def _without_deferral(requirements: pd.Series) -> pd.Series:
    """condor_submit adds clauses on the time of day. `submit_s` does their work, and a later replay would fail them."""

    def without(text: str) -> str:
        clauses = terms("&&", tree_of(text))
        return unparse(all_of(*(each for each in clauses if "deferraltime" not in names_read_by([each]))))

    deferred = {text: without(text) for text in requirements.dropna().unique() if "DeferralTime" in text}
    return requirements.map(deferred).astype("str").fillna(requirements) if deferred else requirements
