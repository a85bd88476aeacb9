"""Why cores stand idle, and what each lever would return."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slotwise.figures import listed
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import checked_seed, seeds_from, side_by_side
from slotwise.metrics.standing import UNCHECKED, Footing, backtest_if_recorded, footing
from slotwise.metrics.unsettled import named
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.progress import progress, working
from slotwise.results import Inputs, Result
from slotwise.simulation.simulation import Simulation, prepare, run
from slotwise.studies.diagnose import sentences
from slotwise.studies.diagnose.gains import SEEDS, Gain, Gains
from slotwise.studies.diagnose.levers import RETRIES, levers, over_requests, together
from slotwise.studies.diagnose.without_jobs import from_the_config

COLUMNS = ["cause", "lever", "config", "core_hours", "share"]
_FIGURES = [WAIT, KILLS, ABANDONED]
_TRIED_COLUMNS = [*COLUMNS, "noise", *_FIGURES, "outcome"]
_OVERLAP_COLUMNS = ["cause", "other_cause", "apart_core_hours", "together_core_hours"]
_USER_COLUMNS = ["user", "jobs", "request_memory_mib", "largest_peak_mib", "freed_gib_hours"]
_MOST_PAIRED = 3
_HIDDEN = 5
"""A cause that shows only after another must return this many times the least gain."""
SOUND = PROPOSED, RELIEVES = "proposed", "helps only the jobs as they came"
TOO_LITTLE = "returns too little"

Found = tuple[str, Gain]
"""A cause, with the best change for it."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    study = "diagnose"
    parts = (
        "verdict",
        "standing",
        "cautions",
        "idle_core_hours",
        "had_queue",
        "table",
        "demand",
        "overlaps",
        "users",
        "tried",
        "notes",
    )

    inputs: Inputs
    verdict: str
    standing: str
    """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the history."""
    cautions: list[str]
    idle_core_hours: float
    """Those that stood free while jobs waited, with the jobs as they came. NaN with no jobs."""
    had_queue: bool
    """Whether jobs waited for more than the negotiator. True with no jobs, which cannot rule it out."""
    table: pd.DataFrame
    """Largest gain first: cause, lever, config (lines to try, or empty), core_hours and share. `core_hours` is how much
    more work a full queue finishes with that lever alone, and `share` is that as a fraction of the pool's."""
    demand: str
    """saturated, as above. Where a full queue hides the main cause it is recorded, and `core_hours` are those that
    would no longer stand idle while jobs wait, or be abandoned, with the jobs as they came."""
    proposals: list[Policy | None]
    """For each row of the table, today's policy with its lines. None where it has no lines."""
    overlaps: pd.DataFrame
    """For pairs of the largest causes: cause, other_cause, apart_core_hours and together_core_hours."""
    users: pd.DataFrame
    """Who could ask for less: user, jobs, request_memory_mib (a mean), largest_peak_mib and freed_gib_hours."""
    tried: pd.DataFrame
    """Each lever at its best for a full queue: the table's columns, the gain's `noise`, how waits, kills and abandoned
    work change for the jobs as they came, and the `outcome`, which says why it is or is not in the table."""
    notes: list[str]


@working("Diagnosing")
def diagnose(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame | None = None,
    *,
    seed: int = 0,
    assumptions: Assumptions | None = None,
) -> Diagnosis:
    """Find why cores stand idle while jobs wait, and replay each lever alone to see what it would return.

    Args:
        policy: today's policy, under which the jobs ran.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history. Without it, the result is what the config and the hardware alone show.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Diagnosis, with its `.verdict`, and the causes in `.table`. That is empty if there is nothing to gain.

    >>> import pandas as pd
    >>> import slotwise as sw
    >>> today = sw.Policy.parse("JOB_DEFAULT_REQUESTMEMORY = 8192", "25.7")
    >>> node = pd.DataFrame({"name": ["node"], "cpus": 8, "ram_mib": 16384})
    >>> jobs = sw.mix([{"count": 200, "peak_memory_mib": 1000, "runtime_s": 3600}], days=1)
    >>> sw.diagnose(today, node, jobs).table["config"][0]
    'JOB_DEFAULT_REQUESTMEMORY = 1024\\n'
    """
    seed, pool = checked_seed(seed), build_pool(policy, machines, policy)
    inputs = Inputs.of(policy, machines, jobs, seed=seed).called_with(assumptions=assumptions)
    if jobs is None:
        return _without_jobs(inputs, policy, pool.classes, seeds_from(seed, SEEDS)[0], assumptions)
    today = prepare(policy, pool, jobs, policy, True, assumptions)
    return diagnosis_of(inputs, today, footing(today, today, backtest_if_recorded(today, seed)), seed)


def diagnosis_of(inputs: Inputs, today: Simulation, ground: Footing, seed: int) -> Diagnosis:
    seeds = seeds_from(seed, SEEDS)
    recorded = ground.backtest.run if ground.backtest else run(today, "recorded", None, seeds[0])
    history = checked_jobs(today.inputs.tables["jobs"])
    gains = Gains(today, recorded, history, seeds)
    had_queue = sentences.had_a_queue(recorded, history, float(today.settings["cycle_s"][0]))
    with progress("Trying the levers") as report:
        found = _each_alone(gains, history, had_queue)
        report(0.6)
        found += _only_together(gains, found) if had_queue else []
        found.sort(key=lambda each: -each[1].core_hours)
        outcomes = [_outcome(gains, gain, had_queue) for _, gain in found]
        gainers, relievers = (
            [each for each, its in zip(found, outcomes, strict=True) if its == kind] for kind in SOUND
        )
        relievers = [(cause, gains.as_they_came(gain)) for cause, gain in relievers]
        relievers = sorted((each for each in relievers if each[1].core_hours > 0), key=lambda each: -each[1].core_hours)
        if _are_outweighed(gains, gainers, relievers):
            lesser = [(cause, gains.as_they_came(gain)) for cause, gain in gainers]
            both = (each for each in [*relievers, *lesser] if each[1].core_hours > 0)
            gainers, relievers = [], sorted(both, key=lambda each: -each[1].core_hours)
        report(0.8)
        overlaps = _overlaps(gains, gainers, found)
    tried = _rows(gains, today.policy, found, gains.pool_core_hours).assign(outcome=pd.Series(outcomes, dtype="str"))
    full = tried[(tried["outcome"] == PROPOSED) & bool(gainers)]
    reliefs = _rows(gains, today.policy, relievers, recorded.summary["capacity_core_hours"])
    withheld = tried[~tried["outcome"].isin([*SOUND, TOO_LITTLE]) & (tried["core_hours"] >= gains.least)]
    open_lines = [line for _, gain in [*gainers, *relievers] for line in gain.unsettled]
    ground = replace(ground, unsettled=list(dict.fromkeys(open_lines)))
    demand = "recorded" if relievers and not gainers else "saturated"
    table = (reliefs if demand == "recorded" else full).reset_index(drop=True)
    verdict = [sentences.idle(recorded, gains.idle_core_hours, had_queue), *sentences.lost(recorded)]
    if WORK in ground.contradicted_figures or (demand == "recorded" and WAIT in ground.contradicted_figures):
        verdict.append(sentences.not_counted(table))
    else:
        verdict += [*sentences.causes(full, reliefs, withheld, gains, had_queue)]
        verdict += [*sentences.overlaps(overlaps, gains.least)]
        verdict += [f"Not all of these gains are settled: {named(ground.unsettled)}."] if ground.unsettled else []
    return Diagnosis(
        inputs,
        ground.stated(" ".join(filter(None, verdict))),
        ground.standing,
        [*ground.cautions, *sentences.cautions(recorded, history)],
        gains.idle_core_hours,
        had_queue,
        table[COLUMNS],
        demand,
        [gain.proposal for _, gain in gainers or relievers],
        overlaps,
        _users(over_requests(recorded, history)),
        tried,
        [sentences.method(gains, demand), *recorded.notes],
    )


def _each_alone(gains: Gains, history: pd.DataFrame, had_queue: bool) -> list[Found]:
    """With no queue, only jobs that were killed or never started have anything to gain."""
    if not gains.has_room or not (had_queue or sentences.loses_jobs(gains.recorded)):
        return []

    def is_promising(gain: Gain) -> bool:
        return not gain.objection and (gains.seems_to_pay(gain) or gains.relieves(gain))

    pulled = [lever for lever in levers(gains.recorded, history, gains.others.clusters) if lever.changes]
    return [
        (lever.cause, gains.in_full(gain) if is_promising(gain) else gain)
        for lever, gain in zip(pulled, side_by_side(gains.best_of, pulled), strict=True)
    ]


def _are_outweighed(gains: Gains, gainers: list[Found], relievers: list[Found]) -> bool:
    """Whether a cause that a full queue hides costs far more than the largest that it shows, by either measure."""
    if not (gainers and relievers):
        return False
    best, half_core_hours = gainers[0][1], relievers[0][1].core_hours / 2
    half_share = half_core_hours / gains.recorded.summary["capacity_core_hours"]
    return (
        half_share > best.core_hours / gains.pool_core_hours and half_core_hours > gains.as_they_came(best).core_hours
    )


def _outcome(gains: Gains, gain: Gain, had_queue: bool) -> str:
    if gain.objection:
        return gain.objection
    saves_jobs = gains.rescues(gain) or gain.figures.get(KILLS, np.inf) < gains.figures[KILLS] / 2
    if gain.core_hours >= gains.least and gain.core_hours > gain.noise and (had_queue or saves_jobs):
        return PROPOSED
    if gains.relieves(gain):
        return RELIEVES
    return "the noise is as large" if had_queue and gain.core_hours >= gains.least else TOO_LITTLE


def _only_together(gains: Gains, found: list[Found]) -> list[Found]:
    """One cause can hide another: a smaller default gains nothing while it is rounded up to the old size."""
    unused = gains.pool_core_hours - gains.saturated.summary[WORK]
    idle = [each for each in found if each[0] != RETRIES and _outcome(gains, each[1], True) != PROPOSED]
    best = max((gain.core_hours for _, gain in found if not gain.objection), default=0)
    if unused - best < 2 * gains.least:
        return []
    pairs = [pair for pair in itertools.combinations(idle, 2) if pair[0][0] != pair[1][0]]
    tried = side_by_side(lambda pair: gains.of(together(gain.change for _, gain in pair)), pairs)
    sound = [
        (listed([cause for cause, _ in pair]), gain)
        for pair, gain in zip(pairs, tried, strict=True)
        if not gain.objection and gain.core_hours >= 2 * gains.least
    ]
    return [(cause, gains.in_full(gain)) for cause, gain in sorted(sound, key=lambda each: -each[1].core_hours)[:1]]


def _hidden_by(gains: Gains, largest: Found, others: list[Found]) -> list[tuple[str, str, float, float]]:
    """A row of the overlaps for the cause that returns most once the largest is cured, and nothing before."""
    cause, first = largest
    if gains.pool_core_hours - gains.saturated.summary[WORK] - first.core_hours < _HIDDEN * gains.least:
        return []
    others = [each for each in others if each[0] not in cause and each[1].change.is_config and not each[1].objection]
    joint = side_by_side(lambda each: gains.of(together([first.change, each[1].change]), only_work=True), others)
    for (other, second), both in sorted(zip(others, joint, strict=True), key=lambda each: -each[1].core_hours)[:1]:
        apart = first.core_hours + max(second.core_hours, 0)
        if both.core_hours - apart >= _HIDDEN * gains.least and not gains.of(both.change).objection:
            return [(cause, other, apart, gains.in_full(both).core_hours)]
    return []


def _overlaps(gains: Gains, proposed: list[Found], found: list[Found]) -> pd.DataFrame:
    best = list({cause: (cause, gain) for cause, gain in reversed(proposed)}.values())
    pairs = list(itertools.combinations(sorted(best, key=lambda each: -each[1].core_hours)[:_MOST_PAIRED], 2))
    joint = side_by_side(lambda pair: gains.of(together(gain.change for _, gain in pair), only_work=True), pairs)
    rows = _hidden_by(gains, proposed[0], [each for each in found if each[0] not in dict(best)]) if proposed else []
    for ((cause, first), (other, second)), both in zip(pairs, joint, strict=True):
        if both.simulation:
            rows.append((cause, other, first.core_hours + second.core_hours, gains.in_full(both).core_hours))
    return pd.DataFrame(rows, columns=_OVERLAP_COLUMNS)


def _rows(gains: Gains, today: Policy, found: list[Found], pool_core_hours: float) -> pd.DataFrame:
    rows = [
        (
            *(cause, gain.change.words, gain.proposal.to_config(since=today) if gain.proposal else ""),
            *(gain.core_hours, gain.core_hours / pool_core_hours, gain.noise),
            *(gain.figures.get(name, np.nan) - gains.figures[name] for name in _FIGURES),
        )
        for cause, gain in found
    ]
    return pd.DataFrame(rows, columns=_TRIED_COLUMNS[:-1])


def _users(jobs: pd.DataFrame) -> pd.DataFrame:
    table = jobs.groupby("user", as_index=False).agg(
        jobs=("job", "size"),
        request_memory_mib=("request_memory_mib", "mean"),
        largest_peak_mib=("peak_memory_mib", "max"),
        freed_gib_hours=("freed_gib_hours", "sum"),
    )
    return table.sort_values("freed_gib_hours", ascending=False, ignore_index=True)


def _without_jobs(
    inputs: Inputs, policy: Policy, machines: pd.DataFrame, seed: int, assumptions: Assumptions | None
) -> Diagnosis:
    shown = from_the_config(policy, machines, seed, assumptions)
    table = pd.DataFrame(shown.rows, columns=COLUMNS)
    return Diagnosis(
        inputs,
        shown.verdict,
        UNCHECKED,
        shown.cautions,
        np.nan,
        True,
        table,
        "saturated",
        shown.proposals,
        pd.DataFrame(columns=_OVERLAP_COLUMNS),
        pd.DataFrame(columns=_USER_COLUMNS),
        table.assign(outcome=PROPOSED).reindex(columns=_TRIED_COLUMNS),
        shown.notes,
    )
