"""The records that say who gets the pool: submitters, groups, and the limits on what runs at once."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from slotwise.classad.bytecode import Image
from slotwise.classad.vm import Array
from slotwise.rules.negotiator.quotas import QUOTA_FIELDS

PARTS = 1_000_000
"""Limits are counted in so many parts of one, so that fractions add up exactly."""


class Barrier(IntEnum):
    """What keeps waiting jobs from slots that would take them."""

    QUOTA = 0
    CEILING = auto()
    LIMIT = auto()  # a concurrency limit, or MAX_JOBS_RUNNING
    NONE = auto()


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


USER = record(  # A submitter.
    priority="f8",  # the real one, without the factor
    priority_at_s="f8",
    usage="f8",  # the weight of its claims
    charged="f8",  # in this cycle
    effective_priority="f8",
    slice="f8",  # its share of the pie, less what it holds
    factor="f8",
    ceiling="f8",
    lanes="i4",  # where its lanes start in `user_lanes`
    waiting_lanes="i4",
    group="i4",
    had_idle_jobs="?",  # when this cycle began
)

GROUP = record(  # In the order of rules.negotiator.groups.GroupTree.
    **QUOTA_FIELDS,
    usage="f8",  # the weight of its own submitters' claims
    idle_demand="f8",
    charged="f8",  # in this cycle
    subtree_charged="f8",
    charged_before="f8",  # when this round began
    requested="f8",  # and not yet allocated
    subtree_requested="f8",
    allocated="f8",
    surplus="f8",  # what it hands up to its parent
    gift="f8",  # the surplus that its parent hands down
    wish="f8",  # what it would take beyond that
    granted="f8",  # the most that it was allowed to hold in any round of this cycle
    key_program=("i8", 3),  # start, stop and result
    parent="i4",
    submitters="i4",  # where those who still negotiate start in `turns`
    submitter_count="i4",
    accepts_surplus="?",
    autoregroups="?",
    is_capped="?",
)

COHORT = record(  # Jobs to which the same quota, ceiling and limits apply.
    waiting=("i8", 2),  # cores and MiB
    share="f8",  # of the cores that all jobs ask for
    admitted_cpus="i8",  # to a backlog
    joined_cpus="i8",  # those of them that some slot could take
    part_cpus="f8",  # of the backlog
    group="i4",
    user="i4",  # or NONE, if its submitters have no ceilings
    takes=("i4", 2),  # where they start and stop
    barrier="i1",  # after the last cycle
    is_capped="?",  # whether that barrier would stand in a pool that nobody else wants
)

COUNTER = record(size="i8", in_use="i8")  # A concurrency limit, or a schedd's running jobs. In PARTS.

TAKE = record(counter="i8", amount="i8")

TERMS = record(
    round_robin_rate="f8",
    rounds="i8",
    skips_per_admission="i8",  # the most draws that a backlog may pass over
    demand_program=("i8", 3),
    considers_preemption="?",
    allows_oversubscription="?",
    is_strict="?",
    has_surplus="?",
    weighs_slots="?",
    has_barriers="?",  # whether there is any group, ceiling or limit
)


class Sharing(NamedTuple):
    terms: Array
    image: Image
    """Of the groups' sort keys and the jobs' demand. Its variables are GROUP_FIGURES, and then REQUESTS."""
    groups: Array
    cohorts: Array
    counters: Array
    takes: Array
    turns: Array
    """Each group's submitters, best priority first. The root has room for all."""
    group_order: Array
    pending: Array
    """The groups that have still to pass a gift on."""
