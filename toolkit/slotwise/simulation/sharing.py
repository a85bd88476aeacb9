"""Submitters, groups and limits as the engine's arrays."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.binding import ABSENT
from slotwise.classad.bytecode import Assembler
from slotwise.classad.columns import Columns, groups
from slotwise.classad.tree import Expr, variables
from slotwise.classad.vm import Array
from slotwise.engine import accounts
from slotwise.engine.accounts import PARTS, Barrier, Sharing
from slotwise.engine.state import NONE
from slotwise.model.submitters import Submitters
from slotwise.policy.config import Config
from slotwise.rules.negotiator import accountant, limits
from slotwise.rules.negotiator.groups import GroupTree
from slotwise.rules.negotiator.quotas import ROOT

_LARGEST_COUNT = 2**36


class Membership(NamedTuple):
    user: Array
    cohort: Array
    """Both by job."""
    limit_text: Array
    schedd: Array
    """Both by cohort, as a lane has them."""


class Shares(NamedTuple):
    users: Array
    sharing: Sharing
    members: Membership
    lacking: frozenset[str]
    """What the groups' sort keys and the jobs' demand read, and do not get."""


def encode_shares(config: Config, submitters: Submitters, jobs: pd.DataFrame) -> Shares:
    tree, users = submitters.tree, np.zeros(len(submitters.table), accounts.USER)
    for field in ("priority", "factor", "ceiling", "group"):
        users[field] = submitters.table[field]
    cohorts, counters, takes, members = _cohorts(config, submitters, users, jobs["cpus"].to_numpy())
    terms, records = np.zeros(1, accounts.TERMS), _group_records(tree, users)
    terms["considers_preemption"] = config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION")
    terms["has_barriers"] = len(records) > 1 or len(takes) > 0 or np.isfinite(users["ceiling"]).any()

    changing, no_columns = (*accountant.GROUP_FIGURES, *accountant.REQUESTS), Columns(1, {})
    assembler, trees = Assembler(changing, no_columns, no_columns, accountant.REQUESTS), []
    if len(records) > 1:
        trees = [accountant.demand(config), *(accountant.sort_key(config, group) for group in tree.groups)]
        terms["demand_program"], *keys = (_program(assembler, each) for each in trees)
        records["key_program"] = keys
        terms["rounds"] = min(config.integer("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"), 10 * len(records))
        terms["round_robin_rate"] = config.number("GROUP_QUOTA_ROUND_ROBIN_RATE", math.inf)
        terms["allows_oversubscription"], terms["is_strict"] = tree.allows_oversubscription, tree.is_strict
        terms["has_surplus"] = config.boolean("GROUP_ACCEPT_SURPLUS") or records["accepts_surplus"][1:].any()
        terms["weighs_slots"] = config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")
    turns, (order, pending) = np.zeros(2 * len(users), np.int64), np.zeros((2, len(records)), np.int64)
    sharing = Sharing(terms, assembler.image(), records, cohorts, counters, takes, turns, order, pending)
    lacking = frozenset(each.name for tree in trees for each in variables(tree) if each.owner == ABSENT)
    return Shares(users, sharing, members, lacking)


def _program(assembler: Assembler, tree: Expr) -> tuple[int, int, int]:
    program = assembler.program(tree)
    return program.start, program.stop, program.results[0]


def _group_records(tree: GroupTree, users: Array) -> Array:
    records = tree.records(accounts.GROUP)
    for field in ("parent", "accepts_surplus", "autoregroups"):
        records[field] = [getattr(group, field) for group in tree.groups]
    records["is_capped"] = [tree.is_capped(index) for index in range(len(records))]
    room = np.bincount(users["group"], minlength=len(records))
    room[ROOT] = len(users)
    records["submitters"] = np.cumsum(room) - room
    return records


def _cohorts(
    config: Config, submitters: Submitters, users: Array, cpus: Array
) -> tuple[Array, Array, Array, Membership]:
    """The cohorts, the counters, what each cohort's jobs take of those, and who belongs where."""
    with_ceiling = np.where(np.isfinite(users["ceiling"]), np.arange(len(users)), NONE)
    kind_of_user = groups(len(users), [users["group"], with_ceiling])[0]
    keys = [submitters.limits_of_job, submitters.schedd_of_job]
    cohort_of_job, firsts = groups(len(cpus), [*keys, kind_of_user[submitters.of_job]] if kind_of_user.any() else keys)
    texts, schedds, members = (each[firsts] for each in (*keys, submitters.of_job))
    cohorts = np.zeros(len(firsts), accounts.COHORT)
    cohorts["group"], cohorts["user"], cohorts["barrier"] = users["group"][members], with_ceiling[members], Barrier.NONE
    cohorts["share"] = np.bincount(cohort_of_job, cpus) / cpus.sum() if len(cohorts) > 1 else 1

    most_running = limits.max_jobs_running(config)
    if most_running == math.inf:
        schedds = np.full(len(cohorts), NONE)
    amounts = [limits.amounts(text) for text in submitters.limit_texts]
    names = list(dict.fromkeys(name for each in amounts for name in each))
    sizes = [most_running] * (schedds.max() + 1) + [limits.limit_of(config, name) for name in names]
    counter_of = {name: place for place, name in enumerate(names, schedds.max() + 1)}
    takes: list[tuple[int, int]] = []
    for cohort, text, schedd in zip(cohorts, texts, schedds, strict=True):
        cohort["takes"][0] = len(takes)
        takes += [(counter_of[name], max(_in_parts(amount), 1)) for name, amount in amounts[text].items()]
        if schedd != NONE:
            takes.append((schedd, PARTS))
        cohort["takes"][1] = len(takes)
    if not config.boolean("CLAIM_RECYCLING_CONSIDER_LIMITS"):
        texts = np.zeros_like(texts)
    counters = np.array([(_in_parts(size), 0) for size in sizes], accounts.COUNTER)
    return (
        cohorts,
        counters,
        np.array(takes, accounts.TAKE),
        Membership(submitters.of_job, cohort_of_job, texts, schedds),
    )


def _in_parts(count: float) -> int:
    return round(min(max(count, 0), _LARGEST_COUNT) * PARTS)
