"""What stops a running job, and when: against real daemons, and cases worked out from HTCondor's source."""

import json

import pandas as pd
import pytest

import slotwise as sw
from recorded import RECORDINGS
from tables import jobs, machine, policy

NODE = machine(8, 8192)
NO_CGROUPS = "CGROUP_MEMORY_LIMIT_POLICY = none\n"
OVER = NO_CGROUPS + "PREEMPT = MemoryUsage > Memory\n"
RUNNING, HOLDS = (
    json.loads((RECORDINGS / "behaviours" / name).read_text())
    for name in ("f_running_jobs.json", "g_periodic_hold.json")
)
AT_ONCE = sw.Assumptions(limit_passed_at=0.05)
"""The recorded jobs touched their memory as they began."""


def story(config, release="25.7", **columns):
    """Of a job of an hour that asks for 256 MiB, and uses 600 from half way."""
    attempts = sw.replay(policy(config, release), NODE, jobs([256], **{"peak_memory_mib": 600, **columns})).attempts
    return [(round(each.end_s - each.start_s), each.outcome) for each in attempts.itertuples()]


def replayed(case, **options):
    rows = [
        {
            "runtime_s": job["runtime_s"],
            "peak_memory_mib": job["peak_mib"],
            "Probe": job["observed"]["Probe"],
            "periodic_vacate": job["submit"].partition("periodic_vacate = ")[2] or None,
        }
        for job in case["jobs"]
    ]
    queue = pd.DataFrame(rows).assign(submit_s=0, cpus=1, request_memory_mib=256)
    return sw.replay(policy(case["config"] + case.get("added", "")), NODE, queue, **options)


RECORDED = [
    *RUNNING["retirement-less-vacate-time"],
    *RUNNING["want-suspend"],
    RUNNING["system-periodic-vacate"],
]


@pytest.mark.parametrize("case", RECORDED, ids=[case["jobs"][0]["observed"]["Probe"] for case in RECORDED])
def test_a_job_ends_as_and_when_it_really_did(case):
    run, observed = replayed(case, assumptions=AT_ONCE), [job["observed"] for job in case["jobs"]]
    assert list(run.jobs["finished"]) == [each["JobStatus"] == 4 for each in observed]
    assert list(run.jobs["starts"]) == [each["NumJobStarts"] for each in observed]
    wall_s = (run.attempts["end_s"] - run.attempts["start_s"]).groupby(run.attempts["job"]).sum()
    assert list(wall_s) == pytest.approx([each["RemoteWallClockTime"] for each in observed], abs=2)


def test_a_plan_counts_the_job_that_a_reconfig_really_held():
    case = RUNNING["reconfig-holds-running-job"]
    queue = jobs([256, 256], runtime_s=70, peak_memory_mib=[job["peak_mib"] for job in case["jobs"]])
    plan = sw.rollout(policy(case["config"]), policy(case["config"] + case["added"]), NODE, queue)
    held = sum(job["observed"]["JobStatus"] == 5 for job in case["jobs"])
    assert plan.running_jobs.set_index("cause").loc["new rules", "jobs"] == held


def recorded_holds(step, more=""):
    """From the run with short timers, in which no job escaped its readings."""
    observed = HOLDS["observed"]["runs"][0]
    queue = jobs(
        [job["request_memory_mib"] for job in HOLDS["jobs"]],
        runtime_s=[job["runtime_s"] for job in HOLDS["jobs"]],
        peak_memory_mib=[job["ResidentSetSize_RAW"] / 1024 for job in observed["started"]],
    )
    if step == "vacated":
        queue["evicted_after_s"] = 2000
    # The negotiator was stopped, so the schedd came to the idle jobs first.
    config = NO_CGROUPS + HOLDS["config"] + "PERIODIC_EXPR_INTERVAL = 2\n" + more
    return sw.replay(policy(config), NODE, queue), observed[step]


@pytest.mark.parametrize("step", ["short_jobs_ended", "vacated"])
def test_a_running_job_is_held_on_its_exact_usage_and_an_idle_one_on_the_rounded(step):
    run, observed = recorded_holds(step)
    assert list(~run.jobs["finished"]) == [job["JobStatus"] == 5 for job in observed]


@pytest.mark.parametrize("holds", [1, 2, 3])
def test_a_hold_counts_as_often_as_it_really_did(holds):
    run, observed = recorded_holds("vacated", f"SYSTEM_PERIODIC_REMOVE = NumHolds == {holds}")
    removed = run.unfinished["job"][run.unfinished["reason"].str.contains("removed")]
    assert list(removed) == [index for index, job in enumerate(observed) if job["NumHolds"] == holds]


def test_a_second_run_begins_with_the_rounded_usage_of_the_first():
    """102 MiB show as 123 once the job has been in the queue."""
    rule = NO_CGROUPS + "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MemoryUsage > 110"
    assert story(rule, peak_memory_mib=102) == [(3600, "finished")]
    assert story(rule, peak_memory_mib=102, evicted_after_s=2000) == [(2000, "evicted"), (0, "killed")]


@pytest.mark.parametrize(
    ("template", "first"),
    [
        ("Hold_If_Runtime_Exceeds(1000)", (1001, "killed")),
        ("Preempt_If_Runtime_Exceeds(1000)", (1001, "evicted")),
        ("Limit_Job_Runtimes(1000)", (1001, "evicted")),
        ("Limit_Job_Runtimes(1000)\nMachineMaxVacateTime = 20", (1000 + 120 - 20, "evicted")),
        ("Hold_If_Runtime_Exceeds(4000)", (3600, "finished")),
    ],
)
def test_the_stock_limits_on_run_time_are_replayed(template, first):
    config = f"use POLICY : {template}"
    assert story(config, peak_memory_mib=100)[0] == first
    assert not sw.replay(policy(config), NODE, jobs([256], peak_memory_mib=100)).notes


@pytest.mark.parametrize(
    "timer",
    [
        *(f"time() - {date}" for date in ("JobStart", "EnteredCurrentState", "EnteredCurrentActivity", "JobStartDate")),
        *("TotalJobRunTime", "TotalClaimRunTime", "MyCurrentTime - JobCurrentStartDate", "$(ActivityTimer)"),
    ],
)
def test_each_timer_of_a_slot(timer):
    config = f'PREEMPT = State == "Claimed" && Activity == "Busy" && JobState == "Running" && {timer} > 500'
    assert story(config, peak_memory_mib=100)[0] == (501, "evicted")


def test_a_claim_is_older_than_its_second_job():
    site = policy(PREEMPT="TotalClaimRunTime > 700", WANT_HOLD=True)
    attempts = sw.replay(site, machine(1, 1024), jobs([100, 100], runtime_s=600)).attempts
    assert list(attempts["end_s"] - attempts["start_s"]) == pytest.approx([600, 101])


@pytest.mark.parametrize(
    ("elapsed", "second_run_s"),
    [
        ("time() - JobCurrentStartDate", 1501),
        ("time() - ShadowBday", 1501),
        ("time() - JobStartDate", 1501 - 1020),
        ("time() - JobLastStartDate", 1501 - 1020),
        ("time() - LastVacateTime", 1501 - 20),
        ("RemoteWallClockTime", 1501 - 1000),
        ("LastRemoteWallClockTime + time() - EnteredCurrentStatus", 1501 - 1000),
        ("NumVacates * (time() - LastMatchTime) - CumulativeSuspensionTime", 1501),
    ],
)
def test_each_date_of_a_job_that_runs_twice(elapsed, second_run_s):
    """It is evicted after 1,000 s, and starts again in the cycle that comes 1,020 s after its first."""
    config = f"SYSTEM_PERIODIC_HOLD = JobStatus == 2 && {elapsed} > 1500"
    assert story(config, peak_memory_mib=100, evicted_after_s=1000) == [(1000, "evicted"), (second_run_s, "killed")]
    assert not sw.replay(policy(config), NODE, jobs([256], peak_memory_mib=100)).notes


@pytest.mark.parametrize(
    ("config", "columns", "first"),
    [
        ("MAXJOBRETIREMENTTIME = 3000", {}, (2400, "evicted")),
        ("MAXJOBRETIREMENTTIME = 3000", {"JobMaxVacateTime": 10}, (2990, "evicted")),
        ("MAXJOBRETIREMENTTIME = 3000", {"JobMaxVacateTime": 1000}, (2000, "evicted")),
        ("MAXJOBRETIREMENTTIME = 9000", {"MaxJobRetirementTime": 2600}, (2000, "evicted")),
        ("MAXJOBRETIREMENTTIME = ifThenElse(TotalJobRunTime > 2500, -1, 9000)", {}, (2501, "evicted")),
        ("MAXJOBRETIREMENTTIME = 3000\nWANT_HOLD = TotalJobRunTime > 2000", {}, (2400, "killed")),
        ("WANT_HOLD = PREEMPT", {}, (1800, "killed")),
        ('WANT_HOLD = Activity == "Busy"', {}, (1800, "evicted")),
        ("WANT_SUSPEND = true", {}, (3600, "finished")),
        ("WANT_SUSPEND = undefined", {}, (1800, "evicted")),
        ("WANT_SUSPEND = true\nSUSPEND = MemoryUsage > Memory", {}, (1800, "evicted")),
        ("WANT_SUSPEND = true\nWANT_SUSPEND_VANILLA = false", {}, (1800, "evicted")),
        ("WANT_SUSPEND = TotalJobRunTime < 2000", {}, (2000, "evicted")),
        ("PREEMPT_VANILLA = false", {}, (3600, "finished")),
        ("PREEMPT_VANILLA = undefined", {}, (1800, "evicted")),
        ("PREEMPT = false\nWANT_HOLD = true", {}, (3600, "finished")),
        ("PREEMPT = false", {"AllowedJobDuration": 900}, (900, "killed")),
        ("PREEMPT = false", {"AllowedExecuteDuration": 900}, (901, "killed")),
    ],
)
def test_what_gates_and_delays_an_eviction(config, columns, first):
    assert story(OVER + config, **columns)[0] == first


def test_a_job_that_is_retiring_for_its_age_is_still_held_for_its_memory():
    config = NO_CGROUPS + "PREEMPT = TotalJobRunTime > 100\nMAXJOBRETIREMENTTIME = 9000\n"
    assert story(config + "use POLICY : Hold_If_Memory_Exceeded") == [(1800, "killed")]


@pytest.mark.parametrize(
    "config", [NO_CGROUPS, "CGROUP_MEMORY_LIMIT_POLICY = custom\nCGROUP_HARD_MEMORY_LIMIT_EXPR = 900"]
)
def test_a_docker_job_has_its_slot_as_its_limit(config):
    run = sw.replay(policy(config), NODE, jobs([256] * 3, peak_memory_mib=600, WantDocker=[True, False, None]))
    assert list(run.jobs["kills"]) == [1, 0, 0]
    assert story(config, WantDocker=True, retry_request_memory="1GB") == [(1800, "killed"), (3600, "finished")]


@pytest.mark.parametrize(
    ("config", "lines", "columns", "limit_mib"),
    [
        (NO_CGROUPS, "universe = docker\ndocker_image = debian", {"WantDocker": True}, 600),
        (NO_CGROUPS + "SYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory", "", {}, 600),
        (NO_CGROUPS + "SYSTEM_PERIODIC_HOLD = MemoryUsage > MemoryProvisioned + 10", "", {}, 610),
        (OVER + "WANT_HOLD = true\nMAXJOBRETIREMENTTIME = 3600", "", {}, 600),
        (OVER + "WANT_SUSPEND = true", "", {}, None),
        ("use POLICY : Always_Run_Jobs\n" + OVER, "", {}, None),
        (NO_CGROUPS + "SYSTEM_PERIODIC_VACATE = MemoryUsage > RequestMemory", "", {}, None),
    ],
)
def test_explain_gives_the_limit_that_a_replay_applies(config, lines, columns, limit_mib):
    site, node = policy(config, MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory"), NODE.assign(HasDocker=True)
    told = sw.explain(site, node, f"request_memory = 600\n{lines}\nqueue").steps.query("step == 'limit'")
    assert (f"Above {limit_mib} MiB" if limit_mib else "Nothing limits") in told["outcome"].item()
    queue = jobs([600] * 2, peak_memory_mib=[limit_mib or 600, (limit_mib or 6000) + 1], **columns)
    assert list(sw.replay(site, node, queue).jobs["finished"]) == [True, limit_mib is None]
