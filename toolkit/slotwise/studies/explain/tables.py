"""The trials as an explanation's tables: by machine class, by step and by pasted clause."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.binding import ABSENT
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import Attribute, Expr, nodes, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED
from slotwise.errors import excerpt
from slotwise.figures import listed
from slotwise.model.empty_pool import Trial, Trials
from slotwise.model.pool import Pool, config_for
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules.matching import lacking
from slotwise.rules.submit.submission import Step, Submission
from slotwise.studies.explain.clause import origin_of
from slotwise.studies.explain.limit import limit_in
from slotwise.studies.explain.steps import OnMachine

_MOST_VALUES = 3
_NUMBERS = ("slot_memory_mib", "slot_cpus", "memory_limit_mib")
_COLUMNS = ("name", "count", "fits", "slot_memory_mib", "reason", "machines_that_fit", *_NUMBERS[1:])


def by_class(
    policy: Policy, baseline: Policy, pool: Pool, trials: Trials | None
) -> tuple[pd.DataFrame, list[tuple[str | None, Step]], str | None]:
    """The table, the steps, and the fault if the job fits nowhere. With no trials, its universe takes no slot."""
    slots = pool.slots.join(pool.machines["class_row"], on="machine_row")
    slots = slots.assign(trial=trials.trial_of_slot if trials else 0)[slots["cpus"] > 0]
    distinct, limit_of = trials.distinct if trials else [], cache(limit_in)
    kinds = slots.drop_duplicates(["class_row", "trial"]).groupby("class_row")["trial"].agg(list).to_dict()
    starting = slots[slots["trial"].isin([number for number, trial in enumerate(distinct) if trial.starts])]
    machines_that_fit = starting.groupby("class_row")["machine_row"].nunique().to_dict()
    rows: list[dict[str, Any]] = []
    steps: list[tuple[str | None, Step]] = []
    misses: list[tuple[tuple[object, ...], str]] = []
    for class_row, machine in enumerate(pool.classes.to_dict("records")):
        row = machine | {
            "fits": class_row in machines_that_fit,
            "machines_that_fit": machines_that_fit.get(class_row, 0),
        }
        if not trials or class_row not in kinds:
            reason = "There is no usable slot." if trials else "A job of this universe takes no slot."
            rows.append(row | {"reason": reason})
            misses.append(((), reason))
            continue
        trial = max((distinct[number] for number in kinds[class_row]), key=_preference)
        limit, config = limit_of(trial) if trial.starts else None, config_for(policy, baseline, machine)
        own = OnMachine(config, trial, pool.slots["slot_type"].iloc[trial.slot_row]).steps(limit)
        steps += [(machine["name"], step) for step in own]
        if limit:
            sizes = trial.carved[var.MEMORY], trial.carved[var.CPUS], limit.peak_mib
            rows.append(row | dict(zip(_NUMBERS, sizes, strict=True)) | {"reason": own[1].outcome})
        else:
            faults = own if trial.failed else own[-1:]
            rows.append(row | {"reason": " ".join(f"{step.source}: {step.outcome}" for step in faults)})
            misses.append((_preference(trial), f"On {machine['name']}, {rows[-1]['reason']}"))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_NUMBERS, "Int64"))
    return table, steps, None if machines_that_fit else max(misses)[1]


def _preference(trial: Trial) -> tuple[object, ...]:
    """The slot that the negotiator ranks first or, where the job starts on none, the one that comes closest."""
    if not trial.starts:
        return False, -len(trial.failed), trial.known[var.MEMORY], trial.known[var.CPUS]
    ranks = map(trial.value, trial.pairing.ranks)
    return True, *(rank if isinstance(rank, int | float) else -np.inf for rank in ranks)


def steps_table(steps: list[tuple[str | None, Step]]) -> pd.DataFrame:
    rows = [(name, stage, outcome, source.name, *source.place) for name, (stage, outcome, source) in steps]
    return pd.DataFrame(rows, columns=["name", "step", "outcome", "knob", "file", "line"]).astype({"line": "Int64"})


def pasted_clauses(
    pasted: list[Expr], policy: Policy, job: Submission, trials: Trials, is_job_known: bool
) -> pd.DataFrame:
    """`slots_matched` is empty for a clause that reads what the inputs lack."""
    counts, rows = np.bincount(trials.trial_of_slot), []
    for clause in pasted if trials.distinct else ():
        bounds = {pairing: pairing.bound(clause) for pairing in dict.fromkeys(each.pairing for each in trials.distinct)}
        read = frozenset().union(*map(variables, bounds.values()))
        first = trials.distinct[0]
        of_the_job = {variable: first.value(variable) for variable in read if variable.owner == var.JOB}
        forms = dict.fromkeys(unparse(reduced(bound, of_the_job)) for bound in bounds.values())
        holds = [trial.holds(bounds[trial.pairing]) for trial in trials.distinct]
        matched = None if any(variable.owner == ABSENT for variable in read) else counts[holds].sum()
        found = origin_of(clause, job, policy, is_job_known)
        offered, origin = _slots_have(clause, trials), str(found) if found else None
        rows.append((unparse(clause), " or ".join(forms), matched, counts.sum(), offered, origin))
    columns = ["clause", "reduces_to", "slots_matched", "slots", "slots_have", "origin"]
    return pd.DataFrame(rows, columns=columns).astype({"slots_matched": "Int64"})


def _slots_have(clause: Expr, trials: Trials) -> str:
    """The values on empty slots of each attribute that the clause reads of them."""
    job, parts = trials.distinct[0].pairing.queued, {}
    for node in nodes(clause):
        if not isinstance(node, Attribute) or node.scope == "my" or (not node.scope and node.name.lower() in job):
            continue
        bounds = [(trial, trial.pairing.bound(node)) for trial in trials.distinct]
        values = [trial.value(bound) for trial, bound in bounds if not lacking(bound)]
        numbers = {value for value in values if isinstance(value, int | float) and not isinstance(value, bool)}
        if not values:
            parts[node.name.lower()] = f"no `{node.name}` in the inputs"
        elif len(numbers) > _MOST_VALUES:
            parts[node.name.lower()] = f"`{node.name}` from {min(numbers):,} to {max(numbers):,}"
        elif node.scope or any(value is not UNDEFINED for value in values):
            texts = sorted({unparse(as_tree(value)) for value in values}, key=lambda text: (len(text), text))
            shown = [excerpt(f"{node.name} = {text}") for text in texts[:_MOST_VALUES]]
            parts[node.name.lower()] = listed([*shown, "others"] if texts[_MOST_VALUES:] else shown, "or")
    return "; ".join(parts.values())
