"""What must hold on any pool, under any policy, for any jobs."""

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from tables import PARTITIONABLE

LAYOUTS = [
    PARTITIONABLE,
    PARTITIONABLE,
    "use FEATURE : StaticSlots",
    "use FEATURE : PartitionableSlot(1, 50%)\nuse FEATURE : StaticSlots(2, 1, 50%)",
]
LIMITS = ["", "", "use POLICY : Preempt_If_Memory_Exceeded", "use POLICY : Hold_If_Memory_Exceeded"]
KNOBS = {
    "JOB_DEFAULT_REQUESTMEMORY": [
        "2048",
        "700 * RequestCpus",
        "isUndefined(MemoryUsage) ? 300 : MemoryUsage",
        "undefined",
    ],
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": [
        "quantize(RequestMemory, {512, 3000})",
        "max({RequestMemory, Memory / Cpus})",
        "min({RequestMemory, 4000})",
        "RequestMemory * 1.3",
    ],
    "MODIFY_REQUEST_EXPR_REQUESTCPUS": ["quantize(RequestCpus, {2})"],
    "MUST_MODIFY_REQUEST_EXPRS": ["true"],
    "MEMORY": ["1.7 * $(DETECTED_MEMORY)"],
    "RESERVED_MEMORY": ["500"],
    "CLAIM_WORKLIFE": ["0", "300", "-1"],
    "CLAIM_PARTITIONABLE_LEFTOVERS": ["false"],
    "CGROUP_MEMORY_LIMIT_POLICY": ["none"],
    "START": ["RequestMemory != 1000", 'Owner != "u1" || TotalCpus > 4', "NumJobStarts < 2"],
    "NEGOTIATOR_PRE_JOB_RANK": ["Memory - RequestMemory", "0"],
    "SLOT_WEIGHT": ["max({Cpus, Memory / 2048.0})"],
    "VM_MEMORY": ["1500", "6000"],
    "VM_MAX_NUMBER": ["1"],
    "NEGOTIATOR_DEPTH_FIRST": ["true"],
    "SYSTEM_PERIODIC_RELEASE": ["NumHolds < 3", "time() - EnteredCurrentStatus > 300"],
    "SYSTEM_PERIODIC_HOLD": ["JobStatus == 2 && RemoteWallClockTime > 900", "MemoryUsage > 2 * RequestMemory"],
    "SYSTEM_PERIODIC_REMOVE": ["JobStatus == 1 && time() - QDate > 2000", "NumJobStarts > 2"],
    "DEFRAG_DRAINING_MACHINES_PER_HOUR": ["6", "1.5"],
    "DEFRAG_DRAINING_START_EXPR": ["RequestMemory < 2000"],
    "MAXJOBRETIREMENTTIME": ["400"],
}
CONSUMPTION = ["", "", "", "CONSUMPTION_POLICY = true"]


def scenario(seed):
    random = np.random.default_rng(seed)

    def sometimes(values, share):
        return pd.Series(random.choice(values, size)).where(random.random(size) < share)

    size = random.integers(1, 4)
    machines = pd.DataFrame(
        {
            "name": [f"class{number}" for number in range(size)],
            "count": random.integers(1, 4, size),
            "cpus": random.choice([2, 4, 8, 16], size),
            "ram_mib": random.integers(2000, 40_000, size),
            "gpus": random.integers(0, 3, size),
            "disk_kib": sometimes([50_000], 0.3),
        }
    )
    size = random.integers(1, 150)
    jobs = pd.DataFrame(
        {
            "user": [f"u{number}" for number in random.integers(0, 4, size)],
            "submit_s": random.integers(0, 8, size) * 400.5,
            "runtime_s": random.choice([0, 30, 200, 1500], size) * random.random(size),
            "cpus": random.choice([1, 1, 1, 2, 8], size),
            "request_memory_mib": sometimes([0, 100, 1000, 2100, 5200, 30_000], 0.8),
            "request_memory_expr": sometimes(
                ["TARGET.Memory / 2", "Whole =?= true ? TARGET.TotalMemory : 3000", "(MemoryUsage ?: 500) * 3 / 2"],
                0.15,
            ),
            "peak_memory_mib": sometimes(random.uniform(1, 4000, 20), 0.8),
            "request_gpus": sometimes([1], 0.1),
            "request_disk_kib": sometimes(random.integers(10_000, 30_000, 40), 0.5),
            "vm_memory_mib": sometimes([500, 1400], 0.1),
            "retry_request_memory": sometimes(["2GB, 8GB", "RequestMemory * 2"], 0.3),
            "requirements_expr": sometimes(["Memory >= 9000", "Cpus < 4", "Arch == 1"], 0.1),
            "rank_expr": sometimes(["Memory"], 0.1),
            "evicted_after_s": sometimes([20.0], 0.1),
            "JobPrio": sometimes([-1, 5], 0.2),
        }
    )
    knobs = {name: random.choice(texts) for name, texts in KNOBS.items() if random.random() < 0.35}
    text = f"{random.choice(LAYOUTS)}\n{random.choice(LIMITS)}\n{random.choice(CONSUMPTION)}"
    policy = sw.Policy.parse(text, release=str(random.choice(["7.8", "10.0", "25.7", "25.7"]))).updated(**knobs)
    options = [{}, {}, {"window": (500, 2500)}, {"demand": "saturated"}][seed % 4]
    if seed % 3 == 1:
        size = len(machines)
        machines["from_s"] = sometimes([-100, 400.5, 900, 2000], 0.6)
        machines["until_s"] = machines["from_s"].fillna(0) + sometimes([0, 400.5, 1000, 2403, 9000], 0.7)
        machines.loc[0, "until_s"] = random.choice([2803.5, 5000, np.nan])
    return {"policy": policy, "machines": machines, "jobs": jobs, "seed": seed, **options}


def stays_of(names, machines):
    stays = machines.set_index("name").reindex(
        index=names.str.replace(r"-\d+", "", regex=True), columns=["from_s", "until_s"]
    )
    return stays["from_s"].fillna(-np.inf).to_numpy(), stays["until_s"].fillna(np.inf).to_numpy()


@pytest.fixture(scope="module", params=range(120))
def case(request):
    inputs = scenario(request.param)
    return inputs, sw.replay(**inputs)


def test_the_ledger_and_its_timeline_sum_to_capacity(case):
    inputs, run = case
    slots = sw.slots(inputs["policy"], inputs["machines"])
    from_s, until_s = stays_of(slots["machine"], inputs["machines"])
    sizes = {"cpus": slots["cpus"].to_numpy(), "memory": slots["memory_mib"].to_numpy() / 1024}

    def capacity(resource, start_s, end_s):
        return sizes[resource] @ np.maximum(np.minimum(until_s, end_s) - np.maximum(from_s, start_s), 0) / 3600

    assert (run.ledger["amount"] >= 0).all() and (run.timeline["amount"] >= 0).all()
    for resource, (amount, share) in run.ledger.groupby("resource")[["amount", "share"]].sum().iterrows():
        assert (amount, share) == pytest.approx((capacity(resource, *run.window), 1), rel=1e-9)
    steps = run.timeline.groupby(["resource", "start_s", "end_s"])["amount"].sum()
    assert list(steps) == pytest.approx([capacity(*step) for step in steps.index], rel=1e-9)
    assert steps.sum() == pytest.approx(run.ledger["amount"].sum(), rel=1e-9)


def test_a_machine_runs_jobs_only_while_it_is_there(case):
    inputs, run = case
    attempts = run.attempts
    from_s, until_s = stays_of(attempts["machine"], inputs["machines"])
    assert (from_s <= attempts["start_s"]).all() and (attempts["end_s"] <= until_s).all()
    assert (attempts["start_s"] <= attempts["end_s"]).all()


def test_no_machine_is_ever_over_allocated(case):
    inputs, run = case
    sizes = sw.slots(inputs["policy"], inputs["machines"]).groupby("machine")[["cpus", "memory_mib"]].sum()
    for machine, attempts in run.attempts.groupby("machine"):
        start_s, end_s = attempts["start_s"].to_numpy(), attempts["end_s"].to_numpy()
        running = (start_s <= start_s[:, None]) & (start_s[:, None] < end_s)
        assert (running @ attempts[["slot_cpus", "slot_memory_mib"]].to_numpy() <= sizes.loc[machine].to_numpy()).all()


def test_every_job_is_accounted_for(case):
    inputs, run = case
    finished = run.attempts["job"][run.attempts["outcome"] == "finished"]
    names = [*finished, *run.unfinished["job"]]
    assert len(names) == len(set(names)) == run.summary["jobs"]
    assert run.unfinished["reason"].notna().all()
    if run.demand == "recorded":
        assert set(names) == set(inputs["jobs"].index)


def test_a_job_runs_once_at_a_time_and_not_before_it_is_submitted(case):
    inputs, run = case
    attempts = run.attempts
    assert not (attempts["start_s"] < attempts.groupby("job")["end_s"].shift()).any()
    if run.demand == "recorded":
        submitted = inputs["jobs"].loc[attempts["job"]].reset_index()
        assert (attempts["start_s"] >= submitted["submit_s"]).all()
        assert (attempts["slot_cpus"] >= submitted["cpus"]).all()
        done = attempts["outcome"] == "finished"
        assert np.allclose((attempts["end_s"] - attempts["start_s"])[done], submitted["runtime_s"][done])


def test_a_seed_repeats_its_result_and_the_inputs_stay_as_they_were(case):
    inputs, run = case
    fresh = scenario(inputs["seed"])
    again = sw.replay(**fresh)
    assert run.attempts.equals(again.attempts) and run.ledger.equals(again.ledger)
    assert all(inputs[name].equals(scenario(inputs["seed"])[name]) for name in ("machines", "jobs"))


def test_another_seed_shifts_the_cycle():
    inputs = scenario(0)
    assert len({sw.replay(**inputs | {"seed": seed}).attempts["start_s"].min() for seed in range(5)}) == 5


@pytest.mark.parametrize("seed", range(0, 60, 4))
def test_the_short_cuts_change_nothing(seed):
    """A clause and a rank that are always true and 0, but read the request, force the engine down its general paths."""
    inputs = scenario(seed)
    policy = inputs["policy"]
    general = policy.updated(
        START="($(START)) && !isString(RequestMemory + NumJobStarts + RequestDisk)",
        NEGOTIATOR_PRE_JOB_RANK="($(NEGOTIATOR_PRE_JOB_RANK)) + isString(RequestMemory)",
    )
    assert sw.replay(**inputs).attempts.equals(sw.replay(**inputs | {"policy": general}).attempts)
