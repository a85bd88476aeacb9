"""Who gets the pool: quotas, and the ceilings and limits that keep jobs out or fail to."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from slotwise.errors import NOWHERE
from slotwise.figures import amount, counted
from slotwise.inputs.accounting import ASSIGNED_SUBMITTER, group_and_user, submitter_names
from slotwise.model.assumptions import Assumptions
from slotwise.model.intake import queued
from slotwise.model.pool import build_pool
from slotwise.model.queued_accounting import site_accounting, touch_accounting
from slotwise.policy.config import Config
from slotwise.policy.knobs import unprefixed
from slotwise.rules.negotiator import limits
from slotwise.rules.schedd.transforms import read_transforms
from slotwise.studies.check.finding import WARNING, Finding, Untried, finding
from slotwise.studies.check.quotas import NO_QUOTA, quotas, quoted
from slotwise.studies.check.shares import Shares
from slotwise.studies.check.site import Site
from slotwise.studies.check.weights import NO_DEMAND, weights

LOW_CEILING, SMALL_LIMIT = "ceiling-below-slots", "limit-too-small"
KEEP_JOBS_OUT = (NO_QUOTA, NO_DEMAND, LOW_CEILING, SMALL_LIMIT)
_RECYCLING = "CLAIM_RECYCLING_CONSIDER_LIMITS"


def sharing(site: Site) -> Iterator[Finding | Untried]:
    """A quota is a part of the whole pool, while the site's own has one machine of each kind."""
    if site.pool is None or not site.kinds:
        return
    needs_the_whole = site.policy.config.text("GROUP_NAMES")
    pool = build_pool(site.policy, site.machines, site.baseline) if needs_the_whole else site.pool
    yield from traps(Shares(site.policy.config, pool, _as_charged(site)))


def _as_charged(site: Site) -> pd.DataFrame | None:
    """The jobs with the groups and limits that the site's config gives them."""
    config, jobs = site.policy.config, site.jobs
    if jobs is None or not (site_accounting(config) or touch_accounting(read_transforms(config)[0])):
        return jobs
    baseline = site.baseline or (site.policy if "recorded_start_s" in jobs else None)
    jobs = queued(site.policy.config, jobs, baseline.config if baseline else None, Assumptions()).jobs
    if ASSIGNED_SUBMITTER not in jobs:
        return jobs
    return jobs.assign(group=group_and_user(submitter_names(jobs), jobs["user"])[0])


def traps(shares: Shares) -> Iterator[Finding | Untried]:
    for test in (quotas, weights, _ceilings, _concurrency_limits, _running_jobs):
        yield from test(shares)


def is_declared(config: Config, limit: str) -> bool:
    """Whether a line of the site's gives a concurrency limit its size."""
    return limits.limit_knob(config, limit) in map(unprefixed, config.settings)


def _ceilings(shares: Shares) -> Iterator[Finding]:
    ceilings = shares.column("submitter_ceiling")
    if shares.jobs is None or ceilings.empty:
        return
    lightest = shares.slot_weights.min()
    is_low = ceilings // 1 < max(lightest, 1)
    if is_low.any():
        names = submitter_names(shares.jobs.loc[ceilings.index[is_low]])
        ceiling = ceilings[is_low].iloc[0] // 1
        message = f"A ceiling keeps all jobs of {quoted(list(names.unique()))} off an empty pool."
        example = (
            f"The ceiling of `{names.iloc[0]}` is {amount(ceiling)}, and the lightest empty slot weighs "
            f"{amount(lightest)}. Their jobs start only while other jobs have left some slot light enough."
            if ceiling
            else f"The ceiling of `{names.iloc[0]}` is 0, which means that none may run."
        )
        fix = f"Raise it to {amount(lightest)} or more with `condor_userprio -setceiling`, or use a concurrency limit."
        yield finding(LOW_CEILING, "submitter_ceiling", NOWHERE, message, example, fix)


def _concurrency_limits(shares: Shares) -> Iterator[Finding]:
    config = shares.config
    named: Counter[str] = Counter()
    too_much: Counter[str] = Counter()
    most: dict[str, float] = {}
    for text, jobs in shares.column("concurrency_limits").value_counts().items():
        for name, taken in limits.amounts(str(text)).items():
            named[name] += jobs
            most[name] = max(most.get(name, 0), taken)
            if taken > limits.limit_of(config, name):
                too_much[name] += jobs
    for name, jobs in too_much.most_common():
        knob, size = limits.limit_knob(config, name), limits.limit_of(config, name)
        message = f"A job that asks for more of `{name}` than there is never starts"
        message += "." if shares.is_one_job else f". The history has {counted(jobs, 'job')} like that."
        example = f"The limit is {amount(size)}, and a job asks for {amount(most[name])}."
        fix = f"Raise the limit to {amount(most[name])} or more, or lower the count in `concurrency_limits`."
        yield shares.finding(knob, SMALL_LIMIT, message, example, fix)
    if undeclared := [name for name in named if not is_declared(config, name)]:
        message = f"No line gives {quoted(undeclared)} a size, so any number of such jobs can run."
        example = "Naming a limit still slows them: only one starts on each machine in a cycle."
        fix = "Give the limit a size on the central manager, or take it out of `concurrency_limits`."
        yield finding("undeclared-limit", "CONCURRENCY_LIMIT_DEFAULT", NOWHERE, message, example, fix)
    if len(named) > len(undeclared) and not config.boolean(_RECYCLING):
        message = "Leftovers and reused claims take jobs whatever their concurrency limits."
        example = f"More jobs can run than {quoted([name for name in named if name not in undeclared])} allows."
        fix = f"Write `{_RECYCLING} = true`."
        yield shares.finding(_RECYCLING, "passed-by-leftovers", message, example, fix, WARNING)


def _running_jobs(shares: Shares) -> Iterator[Finding]:
    if limits.max_jobs_running(shares.config) == 0:
        knob, example = limits.MAX_RUNNING, "0 is a limit like any other, and does not turn it off."
        fix = "Raise it, or take the line out."
        yield shares.finding(knob, SMALL_LIMIT, "The schedd starts no job.", example, fix)
