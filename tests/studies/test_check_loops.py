"""`check` tries the rules on a job. It must come to the same end as a replay of that job."""

import os
import random

import pytest

import slotwise as sw
from slotwise.model.job_life import End
from slotwise.studies.check.retries import trials
from slotwise.studies.check.site import Site
from tables import jobs, machine, policy

NODE = machine(8, 16384)
NO_CGROUPS = "CGROUP_MEMORY_LIMIT_POLICY = none\n"
EVICTS = NO_CGROUPS + "PREEMPT = MemoryUsage =!= UNDEFINED && MemoryUsage > 1.3 * Memory\n"
CHOICES = [
    ["", NO_CGROUPS, NO_CGROUPS, "CGROUP_MEMORY_LIMIT_POLICY = custom\nCGROUP_HARD_MEMORY_LIMIT_EXPR = 2 * Memory"],
    ["", "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {3000})"],
    [
        "",
        "JOB_DEFAULT_REQUESTMEMORY = (MemoryUsage ?: 1000) * 3 / 2",
        "JOB_DEFAULT_REQUESTMEMORY = 900 * (1 + (NumHolds ?: 0))",
    ],
    ["", "", "MAXJOBRETIREMENTTIME = 7200", "WANT_SUSPEND = true", "WANT_HOLD = MemoryUsage > 1.5 * Memory"],
    [
        *("", "PREEMPT = MemoryUsage > 1.3 * Memory", "PREEMPT = MemoryUsage > Memory && NumJobStarts < 5"),
        *("use POLICY : Preempt_If_Memory_Exceeded", "use POLICY : Hold_If_Memory_Exceeded"),
        *("use POLICY : Limit_Job_Runtimes(7200)", "use POLICY : Hold_If_Runtime_Exceeds(7200)"),
    ],
    [
        *("", "", "SYSTEM_PERIODIC_HOLD = NumJobStarts > 5", "SYSTEM_PERIODIC_HOLD = NumJobStarts > 50"),
        "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MemoryUsage > 2 * RequestMemory",
        "SYSTEM_PERIODIC_HOLD = JobStatus == 1 && MemoryUsage > RequestMemory",
        "SYSTEM_PERIODIC_VACATE = true",
    ],
    [
        *("", "", "SYSTEM_PERIODIC_RELEASE = true", "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 34"),
        *("SYSTEM_PERIODIC_RELEASE = NumHolds < 4", "SYSTEM_PERIODIC_RELEASE = true\nSYSTEM_MAX_RELEASES = 14"),
        "SYSTEM_PERIODIC_RELEASE = HoldReasonCode != 26 && time() - EnteredCurrentStatus > 1800",
    ],
    [
        *("", "", "SYSTEM_PERIODIC_REMOVE = NumJobStarts > 7"),
        "SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 21 * 86400",
        "SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 600",
        "SYSTEM_PERIODIC_REMOVE = time() - JobStartDate > 10 * 86400",
    ],
]


def loops_in_a_replay(site, requests_mib, peaks_mib, runtimes_s):
    """Each job has a machine to itself."""
    queue = jobs(requests_mib, peak_memory_mib=peaks_mib, runtime_s=runtimes_s)
    unfinished = sw.replay(site, NODE.assign(count=len(queue)), queue).unfinished
    return set(unfinished["job"][unfinished["reason"].str.contains("loop")])


def warned(site, code="retry-never-ends"):
    return [each.knob for each in sw.check(site, NODE) if each.code == code]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SLOTWISE_LOOP_SEEDS", "15"))))
def test_check_and_the_replay_agree_on_whether_a_job_loops(seed):
    draw = random.Random(seed)
    site = policy("\n".join(map(draw.choice, CHOICES)))
    is_warned = bool(warned(site))
    sizes = [draw.choice([None, 2048]) for _ in range(40)], [draw.uniform(100, 16384) for _ in range(40)]
    if loops_in_a_replay(site, *sizes, [draw.choice([900, 3600, 86400]) for _ in range(40)]):
        assert is_warned
    tried = trials(Site(site, NODE, None, None))
    looping = {index for index, trial in enumerate(tried) if trial.life.end == End.LOOPING}
    assert is_warned == bool(looping)
    if tried:
        requests_mib = [2048 if trial.life.requests_mib[0] == 2048 else None for trial in tried]
        jobs_tried = requests_mib, [trial.peak_mib for trial in tried], [trial.runtime_s for trial in tried]
        assert loops_in_a_replay(site, *jobs_tried) == looping


@pytest.mark.parametrize(
    ("config", "knobs"),
    [
        (EVICTS + "SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 21 * 86400", ["PREEMPT"]),
        (EVICTS + "SYSTEM_PERIODIC_HOLD = NumJobStarts > 3", []),
        (EVICTS + "WANT_HOLD = MemoryUsage =!= UNDEFINED && MemoryUsage > 2 * Memory", ["PREEMPT"]),
        (EVICTS + "WANT_HOLD = true\nSYSTEM_PERIODIC_RELEASE = HoldReasonCode == 21", ["SYSTEM_PERIODIC_RELEASE"]),
        (EVICTS + "WANT_HOLD = true\nSYSTEM_PERIODIC_RELEASE = HoldReasonCode == 34", []),
        (EVICTS.removeprefix(NO_CGROUPS), []),
        ("use POLICY : Preempt_If_Runtime_Exceeds(86400)", ["PREEMPT"]),
        ("use POLICY : Hold_If_Runtime_Exceeds(86400)", []),
    ],
)
def test_the_rule_that_puts_the_job_back_is_named(config, knobs):
    assert warned(policy(config)) == knobs


def test_an_evicted_job_that_no_longer_matches_does_not_loop():
    site = policy("PREEMPT = ImageSize > 1024 * Memory", "7.4")
    assert not loops_in_a_replay(site, [2048], [3000], [3600]) and not warned(site)


def test_a_loop_is_found_where_only_some_users_may_run():
    assert warned(policy(EVICTS + 'START = Owner == "ann"')) == ["PREEMPT"]


@pytest.mark.parametrize(
    ("config", "knobs"),
    [
        ("SYSTEM_PERIODIC_VACATE = NumJobStarts == 1", ["SYSTEM_PERIODIC_VACATE"]),
        ("SYSTEM_PERIODIC_HOLD_Big = RequestMemory > 9000", ["SYSTEM_PERIODIC_HOLD_BIG"]),
        ("SYSTEM_PERIODIC_HOLD_Big = RequestMemory > 9000\nSYSTEM_PERIODIC_HOLD_NAMES = Big", []),
        ("SYSTEM_PERIODIC_HOLD_Big = RequestMemory > 9000\nSYSTEM_PERIODIC_HOLD = $(SYSTEM_PERIODIC_HOLD_Big)", []),
        ("SYSTEM_PERIODIC_HOLD = RequestMemory > 9000\nPERIODIC_EXPR_INTERVAL = 0", ["SYSTEM_PERIODIC_HOLD"]),
        ("WANT_HOLD = MemoryUsage > Memory", ["WANT_HOLD"]),
        (EVICTS + "WANT_SUSPEND = true", ["PREEMPT"]),
        (EVICTS + "PREEMPT_VANILLA = false", ["PREEMPT"]),
        ("use POLICY : Always_Run_Jobs\n" + EVICTS, ["PREEMPT"]),
        ("use POLICY : Always_Run_Jobs\nWANT_SUSPEND = true\nuse POLICY : Hold_If_Memory_Exceeded", []),
    ],
)
def test_a_rule_that_never_acts(config, knobs):
    assert warned(policy(config), "never-acts") == knobs


@pytest.mark.parametrize(
    ("release", "is_counted"),
    [("10.0", False), ("23.0.15", True), ("23.0.16", False), ("23.7", True), ("23.10", False)],
)
def test_a_limit_on_usage_under_a_release_that_counts_page_cache(release, is_counted):
    assert bool(warned(policy(EVICTS, release), "page-cache-counted")) == is_counted
    assert not warned(policy("", release), "page-cache-counted")
