"""Whichever fast paths its expressions allow, the engine gives what trying every job on every slot gives."""

import math
import os
import random

import pandas as pd
import pytest

import slotwise as sw
from plain_replay import PlainReplay
from tables import policy

STARTS = [
    "true",
    "DynamicSlot =?= true || TARGET.RequestCpus >= 2 || Cpus >= 3 || SlotID > 1",
    "DynamicSlot =?= true || Memory - TARGET.RequestMemory >= 1500 || TARGET.RequestCpus > 1",
    "TARGET.RequestMemory > 2000 || TotalMemory < 12000",
    "DynamicSlot =?= true || TARGET.RequestMemory * 3 >= Memory || Cpus > 1",
    'TARGET.Owner != "u1" || TotalMemory > 9000',
    "TARGET.RequestMemory % 2 == 0 || TotalMemory > 9000",
    "Memory >= 1000",
]
PRE_RANKS = [None, None, "Memory", "0", "TARGET.RequestMemory - Memory", "-(Memory % (TARGET.RequestMemory + 1))"]
MODIFY = ["quantize(RequestMemory, {128})", "quantize(RequestMemory, {1024, 3000})", "RequestMemory + 700"]
FOR_A_GROUP = {"GROUP_ACCEPT_SURPLUS": ["true", "false"], "GROUP_AUTOREGROUP": ["true", "false", "false"]}
FOR_A_GROUP["GROUP_PRIO_FACTOR"] = [200, 5000]
SHARING = {
    "GROUP_ACCEPT_SURPLUS": ["true"],
    "GROUP_AUTOREGROUP": ["true", "false"],
    "GROUP_SORT_EXPR": ["-GroupQuota", 'AccountingGroup == "b" ? 0 : GroupResourcesInUse - GroupResourcesAllocated'],
    "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": [1, 5],
    "GROUP_QUOTA_ROUND_ROBIN_RATE": [2, 5],
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": ["false"],
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": ["false"],
    "NEGOTIATOR_CONSIDER_PREEMPTION": ["false"],
    "SLOT_WEIGHT": ["max({Cpus, Memory / 2048})", "Cpus + Memory / 1024 * 0.25"],
    "SCHEDD_SLOT_WEIGHT": ["RequestCpus * 2.5"],
    "CLAIM_PARTITIONABLE_LEFTOVERS": ["false"],
    "CLAIM_RECYCLING_CONSIDER_LIMITS": ["false"],
    "MAX_JOBS_RUNNING": [3, 9],
    "DB_LIMIT": [1, 2.5],
    "SW.B_LIMIT": [1, 5],
    "CONCURRENCY_LIMIT_DEFAULT": [3],
    "CONCURRENCY_LIMIT_DEFAULT_SW": [2],
}


def scenario(seed, copies=1, job_count=60):
    draw = random.Random(seed)
    knobs = {"START": draw.choice(STARTS), "CLAIM_WORKLIFE": draw.choice([0, 1200, -1])}
    knobs["MODIFY_REQUEST_EXPR_REQUESTMEMORY"] = draw.choice(MODIFY)
    if rank := draw.choice(PRE_RANKS):
        knobs["NEGOTIATOR_PRE_JOB_RANK"] = rank
    is_static = draw.random() < 0.15
    shapes = [(8, 32768), (4, 8192), *draw.choices([(4, 8192), (8, 16384), (2, 10000)], k=draw.randrange(3))]
    machines = pd.DataFrame(shapes * copies, columns=["cpus", "ram_mib"]).rename_axis("name").reset_index()
    machines["name"] = "m" + machines["name"].astype(str)
    sizes = [draw.randrange(300, 4000) for _ in range(draw.choice([2, 5, 60]))]
    span_s, users = draw.choice([100, 3000, 20_000]), ["u1", "u2", "u3", "u4"][: draw.randint(1, 4)]
    requirements = draw.choice([["true"], ["true", "TARGET.TotalMemory > 9000"]])
    ranks = draw.choice([["0"], ["0", "TARGET.TotalMemory"]])
    jobs = pd.DataFrame(
        {
            "submit_s": draw.randrange(span_s),
            "runtime_s": draw.choice([600, draw.randrange(30, 3000)]) * draw.choice([1] * 40 + [300]),
            "cpus": 1 if is_static else draw.choice([1, 1, 1, 2, 4]),
            "request_memory_mib": draw.choice(sizes) if number else 1000,
            "peak_memory_mib": draw.choice([100] * 9 + [2500]),
            "user": draw.choice(users),
            "requirements_expr": draw.choice(requirements),
            "rank_expr": draw.choice(ranks),
        }
        for number in range(job_count)
    )
    if seed % 3 == 2:
        times_s = [None, None, -50, 700, 700, *(draw.randrange(span_s + 9000) for _ in range(6))]
        stays = pd.DataFrame([draw.choices(times_s, k=2) for _ in machines.index], dtype=float)
        machines["from_s"], machines["until_s"] = stays[0].mask(stays[0] > stays[1]), stays[1]
        machines.loc[1, "until_s"] = None
    return policy("use FEATURE : StaticSlots" * is_static, **knobs), machines, jobs


def with_sharing(seed):
    """The same with groups, factors, ceilings and limits. Quotas are whole or halves, which floats hold exactly."""
    site, machines, jobs = scenario(seed, 1 + seed % 3, 80)
    draw = random.Random(-seed)
    names = draw.choice([[], ["a", "b"], ["b", "a", "c"], ["a", "a.x", "a.y", "b", "b.x", "b.x.z", "d.x"]])
    knobs = {"GROUP_NAMES": ", ".join(names)}
    for name in names:
        static, dynamic = f"GROUP_QUOTA_{name}", f"GROUP_QUOTA_DYNAMIC_{name}"
        knobs |= draw.choice([{static: draw.randrange(30) / 2}, {dynamic: draw.randrange(1, 9) / 10}] * 4 + [{}])
    choices = SHARING | {f"{knob}_{name}": texts for knob, texts in FOR_A_GROUP.items() for name in names}
    knobs |= {knob: draw.choice(texts) for knob, texts in choices.items() if draw.random() < 0.25}
    jobs["group"] = draw.choices(draw.sample([None, "a", "A", "b", "c", "a.x", "a.y", "a.q", "b.x.z", "d.x"], 4), k=80)
    jobs["priority"] = draw.choices(draw.choice([[0], [0, 0, 5, -1]]), k=80)
    jobs["concurrency_limits"] = draw.choices(draw.choice([[""], ["", "", "db", "db:0.5,sw.a", "sw.b:2"]]), k=80)
    for column, cells in (
        ("priority_factor", [1, 3000]),
        ("submitter_ceiling", [0, 3, 7]),
        ("submitter_priority", [9]),
    ):
        jobs[column] = jobs["user"].map({f"u{number}": draw.choice([*cells, *[math.nan] * 8]) for number in range(5)})
    return site.updated(**knobs), machines, jobs


SEEDS = int(os.environ.get("SLOTWISE_PLAIN_SEEDS", "60"))
# Larger pools fill several blocks of offers, and are sorted in another way.
SIZES = [(1, 60)] * 13 + [(12, 200), (70, 100)]
TIE_UNDER_A_RANK_THAT_READS_THE_JOB = 118


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), TIE_UNDER_A_RANK_THAT_READS_THE_JOB}))
def test_the_engine_equals_the_plain_replay_attempt_by_attempt(seed):
    assert_equal_replays(*scenario(seed, *SIZES[seed % len(SIZES)]), seed)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_it_does_so_with_groups_ceilings_and_limits(seed):
    assert_equal_replays(*with_sharing(seed), seed)


def assert_equal_replays(site, machines, jobs, seed):
    attempts = sw.replay(site, machines, jobs, seed=seed).attempts
    columns = ["job", "machine", "start_s", "slot_memory_mib", "outcome"]
    assert list(attempts[columns].itertuples(index=False, name=None)) == PlainReplay(site, machines, jobs, seed).run()
