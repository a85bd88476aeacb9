"""What a job is charged, and the quota, ceiling and limits that stand between it and a slot that it fits."""

import math
from typing import NamedTuple

import pandas as pd

from slotwise.figures import amount
from slotwise.inputs.accounting import group_and_user
from slotwise.model.empty_pool import Trials
from slotwise.model.pool import Pool
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.negotiator import limits
from slotwise.rules.submit.submission import Source, Step, Submission
from slotwise.studies.check.finding import Untried
from slotwise.studies.check.shares import Shares
from slotwise.studies.check.sharing import KEEP_JOBS_OUT, is_declared, traps
from slotwise.studies.check.weights import HEAVY

_STAGE = "share"


class Share(NamedTuple):
    steps: list[Step]
    findings: list[str]
    fault: str | None
    """Why it never starts in a pool that nobody else wants."""


def share_of(config: Config, pool: Pool, job: Submission, trials: Trials, ceiling: float | None) -> Share:
    shares = Shares(config, pool, _as_a_row(job, ceiling), is_one_job=True)
    faults, findings = [], []
    for each in traps(shares):
        found = each.finding if isinstance(each, Untried) else each
        text = f"{Source.knob(config, found.knob)} [{found.code}]: {found.message} {found.example} Fix: {found.fix}"
        if found.code in KEEP_JOBS_OUT:
            faults.append(text)
        else:
            findings.append(text)
    steps = _limit_steps(shares)
    if ceiling is not None:
        outcome = f"Its submitter may hold a weight of {amount(ceiling)}."
        steps.insert(0, Step(_STAGE, outcome, Source("condor_userprio")))
    if len(shares.tree.groups) > 1:
        steps = [_quota_step(shares), *_weight_step(shares, trials), *steps]
    elif isinstance(submitter := job.value("AccountingGroup"), str):
        outcome = f"It is charged to the submitter `{submitter}`. No group has a quota."
        steps.insert(0, Step(_STAGE, outcome, Source.knob(config, "GROUP_NAMES")))
    return Share(steps, [*faults[1:], *findings], next(iter(faults), None))


def _as_a_row(job: Submission, ceiling: float | None) -> pd.DataFrame:
    def text(name: str) -> str | None:
        return value if isinstance(value := job.value(name), str) else None

    submitter, stated_user = text("AccountingGroup") or text("Owner"), text("AcctGroupUser")
    group, user = group_and_user(pd.Series([submitter]), pd.Series([stated_user]))
    row: dict[str, object] = {
        "group": group,
        "user": user.fillna("user"),
        "concurrency_limits": text("ConcurrencyLimits"),
    }
    sizes = {"cpus": job.value("RequestCpus"), "request_memory_mib": job.value("RequestMemory")}
    row |= {name: size if isinstance(size, int | float) else math.nan for name, size in sizes.items()}
    return pd.DataFrame(row).assign(submitter_ceiling=math.nan if ceiling is None else ceiling)


def _quota_step(shares: Shares) -> Step:
    index = int(shares.group_of_job[0])
    group, quota, whole = shares.tree.groups[index], shares.quotas[index], amount(shares.pool_weight)
    if index == 0:
        outcome = f"It is in no group. The quotas leave such jobs {amount(quota.own)} of the pool's weight of {whole}"
        return Step(_STAGE, f"{outcome}, and what groups do not use.", Source.knob(shares.config, "GROUP_NAMES"))
    outcome = f"It is charged to `{group.name}`, whose quota is {amount(quota.own)} of the pool's weight of {whole}."
    if quota.cap == math.inf:
        outcome += " The group can also get what others leave."
    elif quota.cap != quota.own:
        outcome += f" However idle the pool, the group gets at most {amount(quota.cap)}."
    return Step(_STAGE, outcome, Source.knob(shares.config, group.quota_knob or "GROUP_NAMES"))


def _weight_step(shares: Shares, trials: Trials) -> list[Step]:
    """On the first kind of slot that takes the job."""
    trial = next((each for each in trials.distinct if each.starts), None)
    if trial is None:
        return []
    plain = shares.plain_job.distinct[shares.plain_job.trial_of_slot[trial.slot_row]]
    weight = shares.weight(plain, trial.carved)
    outcome = f"Its slot counts as {amount(weight)} against the quota."
    pool_mib = shares.at_its_largest(shares.pool.slots["memory_mib"].to_numpy())
    fair = float(trial.carved[var.MEMORY]) / pool_mib * shares.pool_weight  # type: ignore[arg-type]
    if fair > HEAVY * weight:
        outcome += (
            f" If memory were charged, it would count as {amount(fair)}. So quotas do not protect memory from such "
            "jobs."
        )
    return [Step(_STAGE, outcome, Source.knob(shares.config, "SLOT_WEIGHT"))]


def _limit_steps(shares: Shares) -> list[Step]:
    steps = []
    for text in shares.column("concurrency_limits"):
        for name, taken in limits.amounts(text).items():
            knob, size = limits.limit_knob(shares.config, name), limits.limit_of(shares.config, name)
            whole = amount(size) if is_declared(shares.config, name) else "no size"
            outcome = f"It takes {amount(taken)} of the limit `{name}`, which has {whole}."
            steps.append(Step(_STAGE, outcome, Source.knob(shares.config, knob)))
    return steps
