"""Whole lives of jobs under real daemons. These had no cgroups. Outcomes and sizes are compared, and times are not."""

import json
import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import RECORDINGS, cases, machine_of
from slotwise.policy.knobs import knob_named
from tables import jobs, policy

IDLE, RUNNING, COMPLETED, HELD = 1, 2, 4, 5


def site_of(*texts):
    return policy("\n".join([*texts, "CGROUP_MEMORY_LIMIT_POLICY = none"]))


def status_of(run, job):
    reason = run.unfinished.set_index("job")["reason"].get(job)
    return COMPLETED if reason is None else HELD if "held" in reason else RUNNING if "running" in reason else IDLE


@pytest.mark.parametrize("case", cases("behaviours/a_knobs.jsonl"))
def test_a_knob_acts_as_recorded_and_needs_a_restart_where_it_did(case):
    observed = case["observed"]
    for config, moment in (("config_before", "before"), ("config_after", "after_restart")):
        site, seen = site_of(case[config]), observed[moment]
        slots = sw.slots(site, machine_of(case))[["cpus", "memory_mib"]]
        assert slots.to_numpy().tolist() == [[slot["Cpus"], slot["Memory"]] for slot in seen["slots"]]
        sizes = sw.replay(site, machine_of(case), jobs([case["probe_request_memory"]])).attempts["slot_memory_mib"]
        assert list(sizes) == ([seen["probe_slot_memory"]] if seen["probe_status"] == "running" else [])
    reconfig_was_enough = all(observed["after_reconfig"][key] == seen[key] for key in ("slots", "probe_slot_memory"))
    assert knob_named(case["knob"].split()[0]).needs_restart != reconfig_was_enough


def test_memory_is_what_the_startd_read_at_its_last_start():
    case = json.loads((RECORDINGS / "behaviours/a_overcommit_reconfig.json").read_text())
    configs = [step["config"] for step in case["steps"] if "config" in step]
    totals_by_start = {step["startd_starts"]: step["slots"][0]["TotalMemory"] for step in case["steps"]}
    ours = [sw.slots(site_of(config), machine_of(case))["memory_mib"].sum() for config in configs]
    assert ours == list(totals_by_start.values())


@pytest.mark.parametrize("case", cases("behaviours/b_evicted_grown.jsonl"))
def test_an_evicted_job_that_has_grown(case):
    """It touched 1220 MiB, and the program itself takes 2."""
    observed = case["observed"]
    grown = jobs([None], runtime_s=3000, peak_memory_mib=1222, evicted_after_s=observed["evicted_at"])
    queue = pd.concat([grown, jobs([500] * 3, submit_s=observed["evicted_at"] + 20, runtime_s=3)], ignore_index=True)
    site = site_of(case["pool_config"], case["config"], case["submit_config"])
    run = sw.replay(site, machine_of(case), queue, window=(0, 200))
    recorded = [*observed["final_queue"], *observed["history"]]
    assert [status_of(run, job) for job in queue.index] == [job["JobStatus"] for job in recorded]
    sizes = run.attempts.groupby("job")["slot_memory_mib"].agg(list).reindex(queue.index)
    assert sizes[0][0] == observed["before_eviction"][0]["MemoryProvisioned"]
    for ours, job in zip(sizes, recorded, strict=True):
        if job["NumJobStarts"]:
            assert (len(ours), ours[-1]) == (job["NumJobStarts"], job["MemoryProvisioned"])


@pytest.mark.parametrize("case", cases("behaviours/c_memory_exceeded.jsonl"))
def test_a_job_that_uses_more_than_it_asked_for(case):
    retries = dict(re.findall(r"(retry_\w+) = (.*)", case["submit"]))
    queue = jobs([256], runtime_s=20, peak_memory_mib=600, **retries)
    run = sw.replay(site_of(case["pool_config"], case["config"]), machine_of(case), queue)
    ads = [*(ad for moment in case["observed"]["trace"] for ad in moment["queue"]), case["observed"]["final"]]
    sizes = dict.fromkeys(ad["MemoryProvisioned"] for ad in ads if "MemoryProvisioned" in ad)
    assert list(run.attempts["slot_memory_mib"].unique()) == list(sizes)
    assert status_of(run, 0) == ads[-1]["JobStatus"]
    if ads[-1]["JobStatus"] == IDLE:
        assert "loop" in run.unfinished["reason"][0]
    else:
        assert len(run.attempts) == ads[-1]["NumJobStarts"]


@pytest.mark.parametrize("case", cases("behaviours/d_vm_memory.jsonl"))
def test_vm_jobs_share_one_budget(case):
    site, last = site_of(case["config"]), case["steps"][-1]
    run = sw.replay(site, machine_of(case), jobs([None, None], vm_memory_mib=500), window=(0, 1000))
    assert [status_of(run, job) for job in (0, 1)] == [job["JobStatus"] for job in last["queue"]]
    assert list(run.attempts["slot_memory_mib"]) == [
        slot["Memory"] for slot in last["slots"] if slot["State"] == "Claimed"
    ]
    assert {sw.vms(site, machine_of(case), 500)["vm_memory_left_mib"][0]} == {
        slot["VM_Memory"] for slot in last["slots"]
    }
