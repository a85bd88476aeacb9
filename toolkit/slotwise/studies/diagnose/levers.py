"""The causes of idle cores, and for each the changes to try. `diagnose` and `recommend` both take them from here.

A lever undoes its own cause and no other. More RAM would cure them all, so it is bought only for what jobs really use.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.figures import counted, listed
from slotwise.inputs.accounting import submitter_names
from slotwise.inputs.tables import is_vm
from slotwise.metrics.margins import upper_bound
from slotwise.model.history import column_of
from slotwise.model.other_hardware import resized
from slotwise.policy.policy import Policy
from slotwise.rules.negotiator import limits
from slotwise.rules.negotiator.groups import read_groups
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.simulation.ledger import SECONDS_PER_AMOUNT, WASTE_IN_SLOTS
from slotwise.simulation.run import Run
from slotwise.studies.diagnose import config_lines
from slotwise.studies.diagnose.config_lines import STEPS_MIB, Lines
from slotwise.studies.profile import HEADROOM
from slotwise.studies.recommend.best_sizes import best_ladder

DEFAULT, ROUNDING, USERS, REUSE = "the default request", "rounding", "users who ask for too much", "claim reuse"
LAYOUT, HARDWARE, RETRIES, QUOTAS = (
    "slot layout",
    "too little RAM for the cores",
    "kills and retries",
    "quotas and limits",
)

FACTORS = (0.5, 0.65, 0.8, 0.9, 1.1, 1.25, 1.35, 1.5, 1.6, 1.75, 2, 2.25, 2.5, 3, 4)
"""Of the memory that a machine advertises today."""
LEAST_MEASURED = 0.5
USUAL_MIB_A_CORE = 2048
"""Where no peak says otherwise, a larger default is a matter of config, and hardware is not blamed for it."""
_LEAST_WASTE = 0.01
_STOCK_WORKLIFE_S, _MOST_NAMED = 1200, 3

_Edit = Callable[[pd.DataFrame], pd.DataFrame]


class Change(NamedTuple):
    words: str
    lines: Lines
    jobs: tuple[_Edit, ...] = ()
    """What users would have to do."""
    machines: tuple[_Edit, ...] = ()
    """What would have to be bought."""

    @property
    def is_config(self) -> bool:
        """Whether its lines alone bring it about."""
        return not (self.jobs or self.machines)


class Lever(NamedTuple):
    cause: str
    changes: list[Change]
    """Ways to pull it, of which the earlier are preferred."""
    further: tuple[Change, ...] = ()
    """Those that only a search tries."""
    is_ladder: bool = False
    """Whether each change goes further than the one before, and is riskier."""
    may_be_picked: bool = True
    """False where the site has decided something that no replay can weigh, such as a licence or a group's share."""


def together(changes: Iterable[Change]) -> Change:
    parts = list(changes)
    return Change(
        listed([each.words for each in parts]),
        {knob: text for each in parts for knob, text in each.lines.items()},
        tuple(edit for each in parts for edit in each.jobs),
        tuple(edit for each in parts for edit in each.machines),
    )


def levers(today: Run, history: pd.DataFrame, clusters: pd.Series) -> list[Lever]:
    """`today` is a replay of the checked table `history` as it came. A lever may have no changes."""
    over = over_requests(today, history)
    return [
        _default(today, clusters),
        Lever(DEFAULT, _default_for_most(today), may_be_picked=False),
        _rounding(today),
        _smaller_requests(today, over),
        _overcommit(today, over),
        _reuse(today),
        Lever(LAYOUT, list(layouts(today))),
        Lever(HARDWARE, _more_ram(today)),
        *_against_kills(today, history),
        Lever(QUOTAS, lifted_limits(today, history), may_be_picked=False),
        Lever(QUOTAS, _room_for_vms(today), may_be_picked=False),
    ]


def _share_in_slots(today: Run, line: str) -> float:
    return today.amount("memory", line) / max(today.amount("memory", "used", "unmeasured", *WASTE_IN_SLOTS), 1e-9)


def _rounded_up(mib: Any) -> Any:
    return np.ceil(mib / STEPS_MIB[0]) * STEPS_MIB[0]


def defaults(today: Run, sizes_mib: Iterable[float]) -> list[Change]:
    release, largest_mib = today.policy.config.release, today.pool.slots["memory_mib"].max()
    if not release.has_request_memory or release.built_in_request:
        return []
    return [
        Change(f"set the default request to {size:,.0f} MiB", config_lines.default_request(today.policy, int(size)))
        for size in dict.fromkeys(map(_rounded_up, sizes_mib))
        if 0 < size <= largest_mib
    ]


def least_mib_a_core(today: Run) -> int:
    """The largest request with which one-core jobs fill every machine."""
    hosts = today.pool.machines
    return int((hosts["total_memory_mib"] // hosts["total_cpus"].clip(lower=1)).min() // STEPS_MIB[0] * STEPS_MIB[0])


def _provided(condition: str, changes: list[Change]) -> list[Change]:
    return [each._replace(words=f"{each.words} (if {condition}: their peaks are not measured)") for each in changes]


def _default(today: Run, clusters: pd.Series) -> Lever:
    takers = today.jobs.query("used_default")
    jobs = takers.dropna(subset="peak_memory_mib")
    if jobs.empty:
        size_mib = max(least_mib_a_core(today), USUAL_MIB_A_CORE / 2)
        is_large = takers["request_memory_mib"].median() > max(size_mib, USUAL_MIB_A_CORE)
        return Lever(DEFAULT, _provided("its jobs fit that", defaults(today, [size_mib] if is_large else [])))
    peaks_mib = jobs["peak_memory_mib"]
    fitting_mib = peaks_mib[peaks_mib <= jobs["slot_memory_mib"]]
    sizes = [upper_bound(peaks_mib, clusters), peaks_mib.max(), fitting_mib.max()]
    if (jobs["kills"] > 0).mean() > 0.5:  # Then no margin is needed to kill fewer than today.
        sizes[:2] = sizes[1::-1]
    if _share_in_slots(today, "default") < _LEAST_WASTE and (peaks_mib <= jobs["request_memory_mib"]).all():
        return Lever(DEFAULT, [])
    changes, quantiles = (
        defaults(today, [size for size in each if {_rounded_up(size)} != set(jobs["request_memory_mib"])])
        for each in (sizes, peaks_mib.quantile([0.99, 0.95, 0.8]))
    )
    return Lever(DEFAULT, changes or quantiles[:1], tuple(quantiles))


def _default_for_most(today: Run) -> list[Change]:
    """A few jobs that need nearly all of the default would otherwise hide that the rest do not."""
    jobs = today.jobs.query("used_default and peak_memory_mib <= slot_memory_mib")
    size_mib, today_mib = _rounded_up(jobs["peak_memory_mib"].quantile(0.98)), jobs["request_memory_mib"].median()
    if not (size_mib <= today_mib / 2 and jobs["peak_memory_mib"].max() > 2 / 3 * today_mib):
        return []
    large = jobs[jobs["peak_memory_mib"] > size_mib]
    who = _named(large["user"].value_counts(), "user")
    asking = f"have {who} state a request for the {counted(len(large), 'job')} above that"
    edit = _asking(np.ceil(large["peak_memory_mib"]))
    return [together([each, Change(asking, {}, (edit,))]) for each in defaults(today, [size_mib])]


def roundings(today: Run, ladders: Iterable[list[int]]) -> list[Change]:
    if not today.pool.slots["partitionable"].any() or today.policy.config.release.version < (7, 8):
        return []
    return [
        Change(
            f"round requests up to {'a multiple of ' if len(ladder) == 1 else ''}"
            f"{listed([f'{rung:,}' for rung in ladder], 'or')} MiB",
            config_lines.rounding(today.pool, today.policy, ladder),
        )
        for ladder in ladders
    ]


def _rounding(today: Run) -> Lever:
    """A coarser step is tried where jobs lean on the rounding, and in a search, since it lets more claims be reused."""
    asked = today.jobs.query("starts > 0 and request_memory_mib >= 1")
    requests_mib, runtimes_s = asked["request_memory_mib"].to_numpy(), asked["runtime_s"].to_numpy()
    steps = roundings(today, [[step] for step in STEPS_MIB])
    ladders = roundings(today, [best_ladder(requests_mib, runtimes_s, rungs) for rungs in (4, 8) if len(asked)])
    changes = []
    is_stock = not today.policy.differs_in(MODIFY_MEMORY, Policy(today.policy.release))
    if _share_in_slots(today, "rounding") >= _LEAST_WASTE or not is_stock:
        changes = steps if (asked["peak_memory_mib"] > asked["request_memory_mib"]).any() else steps[:1]
    if today.amount("cpus", "rounding"):
        cores = config_lines.for_all_slot_types(today.policy, "MODIFY_REQUEST_EXPR_REQUESTCPUS", "RequestCpus")
        exact = Change("give each job just the cores that it asks for", cores)
        changes = [*changes, exact, *(together([each, exact]) for each in changes[:1])]
    return Lever(ROUNDING, changes, (*steps, *ladders))


def _fitted_requests(today: Run, history: pd.DataFrame) -> pd.DataFrame:
    """The jobs with a request of their own and a peak. `fitted_mib` holds nearly all of a user's with that request."""
    jobs = today.jobs[~today.jobs["used_default"] & ~is_vm(history)[today.jobs.index]]
    jobs = jobs.dropna(subset=["request_memory_mib", "peak_memory_mib"])
    kinds = jobs.groupby(["user", "cpus", "request_memory_mib"])["peak_memory_mib"]
    return jobs.assign(fitted_mib=_rounded_up(HEADROOM * kinds.transform("quantile", 0.95)))


def _asking(requests_mib: pd.Series) -> _Edit:
    def edit(history: pd.DataFrame) -> pd.DataFrame:
        changed = history.index.isin(requests_mib.index)
        expressions = {name: history[name].mask(changed) for name in ("request_memory_expr",) if name in history}
        return history.assign(
            request_memory_mib=requests_mib.combine_first(history["request_memory_mib"]), **expressions
        )

    return edit


def _named(amounts: pd.Series, noun: str) -> str:
    """The largest few. A name is in backquotes, so that a private report never takes it for a word."""
    names = [f"`{name}`" for name in amounts.nlargest(_MOST_NAMED).index]
    rest = len(amounts) - len(names)
    return listed([*names, counted(rest, f"other {noun}")] if rest else names)


def over_requests(today: Run, history: pd.DataFrame) -> pd.DataFrame:
    """The jobs that could ask for less, with what that frees."""
    jobs = _fitted_requests(today, history).query("peak_memory_mib <= fitted_mib < request_memory_mib")
    freed = (jobs["request_memory_mib"] - jobs["fitted_mib"]) * jobs["runtime_s"] / SECONDS_PER_AMOUNT["memory"]
    return jobs.assign(freed_gib_hours=freed)


def _who(over: pd.DataFrame) -> str:
    return _named(over.groupby("user")["freed_gib_hours"].sum(), "user") or "users"


def _smaller_requests(today: Run, jobs: pd.DataFrame) -> Lever:
    if jobs.empty or _share_in_slots(today, "over_request") < _LEAST_WASTE:
        return Lever(USERS, [])
    return Lever(USERS, [Change(f"have {_who(jobs)} ask for what their jobs use", {}, (_asking(jobs["fitted_mib"]),))])


def usable_factors(today: Run) -> list[float]:
    """None without usage figures, and none that advertises more than the slots' unused share could back."""
    attempts, hosts = today.occupancy, today.pool.machines
    seconds = attempts["end_s"] - attempts["start_s"]
    if today.jobs["peak_memory_mib"].notna().mean() < LEAST_MEASURED or not seconds.any():
        return []
    backed = (attempts["slot_memory_mib"] @ seconds) / (
        attempts["peak_memory_mib"].fillna(attempts["slot_memory_mib"]) @ seconds
    )
    now = (hosts["total_memory_mib"] / hosts["ram_mib"]).max()
    return [
        factor for factor in FACTORS if (factor * now <= backed if factor > 1 else factor * now >= 0.95 and now > 1)
    ]


def _overcommit(today: Run, over: pd.DataFrame) -> Lever:
    """A diagnosis spends only what users' own requests leave unused, beyond a fair headroom."""
    changes = {
        factor: Change(
            f"advertise {factor:g} times today's memory, to hand out what {_who(over)} reserved and never used",
            config_lines.scaled_memory(today.policy, [factor], []),
        )
        for factor in usable_factors(today)
    }
    needed = HEADROOM * max(1 - _share_in_slots(today, "over_request"), 0.01)
    own = [change for factor, change in changes.items() if 1 < factor <= 1 / needed]
    return Lever(USERS, own, tuple(changes.values()), is_ladder=True)


def _reuse(today: Run) -> Lever:
    def lasting(seconds: int) -> Change:
        words = f"reuse a claim for {seconds // 60} minutes" if seconds else "give each job a new claim"
        return Change(words, {"CLAIM_WORKLIFE": str(seconds)})

    lives_s = {startd.claim_worklife_s for startd in today.pool.startds}
    wanted_s = [_STOCK_WORKLIFE_S] if lives_s != {_STOCK_WORKLIFE_S} else []
    if lives_s != {0} and today.amount("memory", "oversized_slot") + today.amount("cpus", "oversized_slot"):
        wanted_s.append(0)
    further = (lasting(seconds) for seconds in (0, _STOCK_WORKLIFE_S, 3600) if lives_s != {seconds})
    return Lever(REUSE, list(map(lasting, wanted_s)), tuple(further))


def layouts(today: Run) -> Iterator[Change]:
    pool, changes = today.pool, []
    hosts, slots = pool.machines, pool.slots
    is_whole = len(slots) == len(hosts) and slots["partitionable"].all()
    is_whole &= slots["cpus"].sum() >= hosts["total_cpus"].sum()
    if not is_whole or slots["memory_mib"].sum() < 0.98 * hosts["total_memory_mib"].sum():
        lines = config_lines.layout(today.policy, "100%", "1", True)
        changes.append(Change("make each machine one partitionable slot", lines))
    if hosts["total_memory_mib"].sum() < 0.85 * hosts["ram_mib"].sum():
        lines = {"MEMORY": "$(DETECTED_MEMORY)", "RESERVED_MEMORY": "$(DETECTED_MEMORY) / 20"}
        changes.append(Change("advertise all but 5% of the RAM", lines))
    yield from changes
    if len(changes) > 1:
        yield together(changes)


def _more_ram(today: Run) -> list[Change]:
    """For what jobs use. One with no measured peak is taken at its word, which a default is not."""
    jobs = today.jobs.query("starts > 0")
    asked_mib = jobs["request_memory_mib"].clip(upper=(USUAL_MIB_A_CORE * jobs["cpus"]).where(jobs["used_default"]))
    used_mib = jobs["peak_memory_mib"].fillna(asked_mib).fillna(0)
    changes = ram_of(today, used_mib @ jobs["runtime_s"] / max(jobs["cpus"] @ jobs["runtime_s"], 1e-9))
    is_measured = jobs["peak_memory_mib"].notna().mean() >= LEAST_MEASURED
    return changes if is_measured else _provided("jobs need what they ask for", changes)


def ram_of(today: Run, mib_a_core: float) -> list[Change]:
    hosts, wanted_mib = today.pool.machines, _rounded_up(mib_a_core)
    is_short = hosts["ram_mib"] < 0.95 * wanted_mib * hosts["total_cpus"]
    if not is_short.any():
        return []
    factors = (wanted_mib * hosts["total_cpus"] / hosts["ram_mib"])[is_short].groupby(hosts["class_row"]).max()

    def edit(classes: pd.DataFrame) -> pd.DataFrame:
        return resized(classes, classes["cpus"], classes["ram_mib"] * factors.reindex(classes.index, fill_value=1))

    bought_gib = (wanted_mib * hosts["total_cpus"] - hosts["ram_mib"])[is_short].sum() / 1024
    words = (
        f"buy {bought_gib:,.0f} GiB of RAM, to give {counted(is_short.sum(), 'machine')} {wanted_mib:,.0f} MiB a core"
    )
    return [Change(words, {}, machines=(edit,))]


def _against_kills(today: Run, history: pd.DataFrame) -> Iterator[Lever]:
    killed = today.jobs.query("kills > 0")
    if max(_share_in_slots(today, "lost"), len(killed) / len(today.jobs)) < _LEAST_WASTE / 2:
        return
    jobs = _fitted_requests(today, history)
    jobs = jobs[(jobs["kills"] > 0) & (jobs["peak_memory_mib"] > jobs["request_memory_mib"])]
    if len(jobs):
        kinds = jobs.groupby(["user", "cpus", "request_memory_mib"])["peak_memory_mib"]
        fitted_mib = _rounded_up(np.fmax(jobs["peak_memory_mib"], kinds.transform("quantile", 0.95)))
        words = f"have {_named(jobs.groupby('user')['kills'].sum(), 'user')} ask for enough from the start"
        yield Lever(RETRIES, [Change(words, {}, (_asking(fitted_mib),))])
    if killed["abandoned"].any() and "JOB_TRANSFORM_DOUBLING" not in today.policy.config.settings:
        words = "run a killed job again with twice the request, up to three times"
        yield Lever(RETRIES, [Change(words, config_lines.doubling(today.policy, 3))])
    # Of a job that was really killed, nobody knows how much more it would have taken.
    if not column_of(history, "peak_is_lower_bound")[killed.index].eq(True).any():
        graces = [Change(f"kill only at {each}% of the slot", config_lines.grace(each)) for each in (120, 150)]
        yield Lever(RETRIES, graces, may_be_picked=False)


def lifted_limits(today: Run, history: pd.DataFrame) -> list[Change]:
    config, queued, changes = today.policy.config, today.queued_jobs, []
    tree, cores = read_groups(config), int(today.pool.slots["cpus"].sum())
    used = {tree.index_of(name) for name in submitter_names(queued).unique()} if len(tree.groups) > 1 else set()
    refusing = {each for index in used if tree.is_capped(index) for each in tree.lineage(index)}
    if names := [tree.groups[each].name for each in sorted(refusing) if not tree.groups[each].accepts_surplus]:
        words = f"let {_named(pd.Series(0, names), 'group')} take idle cores beyond the group quota"
        changes.append(Change(words, {f"GROUP_ACCEPT_SURPLUS_{name}": "true" for name in names}))
    taken = [limits.amounts(text) for text in column_of(queued, "concurrency_limits").dropna().unique()]
    for name, most in pd.DataFrame(taken).max().items():
        if limits.limit_of(config, str(name)) < (enough := int(np.ceil(most * cores))):
            changes.append(Change(f"lift the concurrency limit `{name}`", {f"{name}_LIMIT".upper(): str(enough)}))
    if limits.max_jobs_running(config) < cores:
        changes.append(Change(f"lift `{limits.MAX_RUNNING}`", {limits.MAX_RUNNING: str(cores)}))
    if len(capped := history["user"][column_of(history, "submitter_ceiling") < cores].value_counts()):
        words = f"lift the ceiling of {_named(capped, 'user')} with `condor_userprio -setceiling`"
        changes.append(Change(words, {}, (lambda jobs: jobs.drop(columns="submitter_ceiling"),)))
    return [*changes, together(changes)] if len(changes) > 1 else changes


def _room_for_vms(today: Run) -> list[Change]:
    """A startd has a budget of memory for its VMs, and a limit on their number."""
    lacking = set(today.ledger.query("resource == 'cpus' and amount > 0")["limited_by"])
    budget = {"VM_MEMORY": "$(MEMORY:$(DETECTED_MEMORY)) - $(RESERVED_MEMORY:0)"}
    changes = {
        "vm_memory": Change("let VMs have all the memory that a machine advertises", budget),
        "vm_count": Change("lift `VM_MAX_NUMBER`", {"VM_MAX_NUMBER": "0"}),
    }
    wanted = [change for resource, change in changes.items() if resource in lacking]
    return [*wanted, together(changes.values())] if wanted else []
