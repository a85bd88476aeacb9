"""Figures and ledger lines as people read them, the same in every view."""

from collections.abc import Callable
from typing import NamedTuple

from slotwise.figures import amount, counted, duration, first_few
from slotwise.metrics.measures import DEMAND_WORDS as DEMAND_WORDS
from slotwise.simulation.ledger import WASTE_IN_SLOTS
from slotwise.simulation.run import Run
from slotwise.studies.sweep import overcommit_factor

LINE_WORDS = {
    "used": "Used by jobs",
    "unmeasured": "Asked for, use not measured",
    "over_request": "Asked for and never used",
    "default": "Given by default, never used",
    "rounding": "Added by rounding",
    "oversized_slot": "In slots larger than their jobs",
    "lost": "Lost to kills and evictions",
    "starting": "Reserved while a job starts",
    "stranded": "Stranded",
    "fragment": "Too small for any waiting job",
    "withheld": "Withheld by a quota or limit",
    "scheduling": "Free until the next cycle",
    "draining": "Being drained",
    "idle": "Free, and no job wants it",
}
"""What a reader sees for each line of the ledger. The keys are for tables that programs read."""
LINE_GROUPS = {
    "At work": ("used", "unmeasured"),
    "Wasted in slots": WASTE_IN_SLOTS,
    "Free while jobs wait": ("stranded", "fragment", "withheld", "scheduling"),
    "The rest": ("starting", "draining", "idle"),
}
LACKED = {
    "cpus": "cores",
    "memory": "memory",
    "disk": "disk",
    "gpus": "GPUs",
    "vm_memory": "VM_MEMORY",
    "vm_count": "VM_MAX_NUMBER",
}
WITHHOLDERS = {"quota": "a group's quota", "ceiling": "a user's ceiling", "limit": "a limit on jobs"}
SIDE_WORDS = {"baseline": "today", "proposal": "proposal"}

# Blues are work, warm colours are waste, and greys are quiet. Each reads on a white ground and on a dark one.
LINE_COLOURS = {
    "used": "#1479B8",
    "unmeasured": "#56B4E9",
    "over_request": "#E69F00",
    "default": "#E3C216",
    "rounding": "#CC79A7",
    "oversized_slot": "#A070C8",
    "lost": "#C0396B",
    "starting": "#8FD3BE",
    "stranded": "#D55E00",
    "fragment": "#A9744F",
    "withheld": "#5A62D6",
    "scheduling": "#009E73",
    "draining": "#667788",
    "idle": "#AEB5BD",
}
RESOURCE_NAMES = {"memory": "Memory", "cpus": "Cores"}


class Headline(NamedTuple):
    label: str
    of: Callable[[Run], float | None]
    shown: Callable[..., str]


HEADLINE = [
    Headline("Jobs finished", lambda run: run.summary["jobs_finished"], "{:,}".format),
    Headline("Attempts killed", lambda run: run.summary["attempts_killed"], "{:,}".format),
    Headline("Mean wait", lambda run: run.summary["mean_wait_s"], duration),
    Headline("Core-hours stranded", lambda run: run.amount("cpus", "stranded"), amount),
    Headline("GiB-hours wasted in slots", lambda run: run.amount("memory", *WASTE_IN_SLOTS), amount),
    Headline("Machine-hours above RAM", lambda run: run.summary["peaks_above_ram_machine_hours"], amount),
]


def line_words(line: str, limited_by: str = "") -> str:
    """'Asked for and never used', 'Stranded for lack of memory'."""
    if line == "stranded" and limited_by:
        return f"Stranded {'by' if limited_by.startswith('vm_') else 'for lack of'} {LACKED[limited_by]}"
    if line == "withheld" and limited_by:
        return f"Withheld by {WITHHOLDERS[limited_by]}"
    return LINE_WORDS[line]


def in_a_sentence(words: str) -> str:
    return words[:1].lower() + words[1:]


def pool_of(run: Run) -> str:
    machines, window_s = counted(int((run.present_s > 0).sum()), "machine"), run.window[1] - run.window[0]
    cores = counted(round(run.summary["capacity_core_hours"] * 3600 / window_s), "core")
    if ((run.present_s > 0) & (run.present_s < window_s)).any():
        return f"a changing pool of {machines} with {cores} on average"
    return f"{machines} with {cores}"


def title(run: Run) -> str:
    return (
        f"{counted(run.summary['jobs'], 'job')} on {pool_of(run)}, over {duration(run.window[1] - run.window[0])} "
        f"(HTCondor {run.policy.release}, {DEMAND_WORDS[run.demand]}, seed {run.seed})"
    )


def summary_rows(run: Run) -> list[tuple[str, str]]:
    summary = run.summary
    return [
        ("Jobs started", f"{summary['jobs_started']:,}"),
        *((figure.label, figure.shown(figure.of(run))) for figure in HEADLINE),
        ("95th percentile wait", duration(summary["p95_wait_s"])),
        ("Core-hours of finished work", amount(summary["finished_core_hours"])),
    ]


def against_ram(run: Run) -> str:
    summary = run.summary
    parts = [
        f"{amount(summary[key])} {label}"
        for key, label in [
            ("reserved_gib_hours", "reserved"),
            ("overcommitted_gib_hours", "advertised beyond it"),
            ("used_above_slot_gib_hours", "used above a slot"),
        ]
    ]
    return f"Physical RAM is {amount(summary['ram_gib_hours'])} GiB-hours, with {', '.join(parts)}. {ram_overrun(run)}"


def ram_overrun(run: Run) -> str:
    hours, worst_mib = run.summary["peaks_above_ram_machine_hours"], run.summary["peaks_above_ram_worst_mib"]
    at = f"With MEMORY at {overcommit_factor(run.pool):g} times the RAM"
    if not hours and run.queued_jobs["peak_memory_mib"].isna().all():
        return f"{at}, and no job's peak measured, the risk of running out of it cannot be known."
    if not hours:
        return f"{at}, jobs' peaks never pass a machine's RAM in this replay."
    extent = f"{amount(hours)} machine-hours, by up to {amount(worst_mib)} MiB"
    return f"{at}, jobs' peaks pass it for {extent}. {run.summary['physical_ram']}"


def ledger_rows(run: Run, resource: str) -> list[tuple[str, str, float, float]]:
    """The lines that are not empty: line, label, amount, share."""
    table = run.ledger[(run.ledger["resource"] == resource) & (run.ledger["amount"] > 0)]
    return [(row.line, line_words(row.line, row.limited_by), row.amount, row.share) for row in table.itertuples()]


def unfinished_sentences(run: Run, with_left_out: bool = True) -> list[str]:
    unfinished = run.unfinished.head(None if with_left_out else len(run.unfinished) - run.summary["jobs_left_out"])
    return [
        f"{counted(len(jobs), 'job')}: {reason} ({first_few(jobs.array, 3)})"
        for reason, jobs in unfinished.groupby("reason")["job"]
    ]
