"""A synthetic workload is replayed, written as HTCondor's ads, and read back. The backtest must then find it true."""

import os

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES
from tables import policy

SEEDS = range(int(os.environ.get("SLOTWISE_HISTORY_SEEDS", "4")))
FIRST_S, SPAN_S = 1_798_000_000, 6 * 3600
RELEASE = "SYSTEM_PERIODIC_RELEASE = NumJobStarts < 3 && MayRelease =?= true\nCLAIM_WORKLIFE = 0\n"
LIMITS = {
    (34, 102, "JobOutOfResources"): "",
    (21, 102, "StartdHeldJob"): "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded\n",
    (26, 0, "SystemPolicy"): (
        "CGROUP_MEMORY_LIMIT_POLICY = none\n"
        "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && ResidentSetSize > 1024 * MemoryProvisioned\n"
    ),
}
ON_EVICT = "REQUIREMENTS (VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == 102\x1e"
EVALSET = f"{ON_EVICT}EVALSET RequestMemory"
GROWS = "ifThenElse(MemoryUsage =!= undefined, 2 * MemoryUsage, 1024)"
WAYS = {
    "plain": {},
    "step": {"TransformBody_RequestMemory": f'"{ON_EVICT}SET RequestMemory 4096"'},
    "list": {
        "TransformBody_RequestMemory": f'"{EVALSET} RetryRequestMemory[RetryRequestMemoryIndex?:0]"',
        "RetryRequestMemory": "{ 2048,4096 }",
    },
    "increase": {
        "TransformBody_RequestMemory": f'"{EVALSET} MIN({{NextRequestMemory, MaxRequestMemory}})"',
        "NextRequestMemory": "RequestMemory + 1024",
        "MaxRequestMemory": 8192,
    },
    "grows": {"RequestMemory": GROWS, "MayRelease": "true"},
    "released": {"MayRelease": "true"},
}
RETRIES = {"step": "4096", "list": "2048, 4096", "increase": "min({RequestMemory + 1024, 8192})"}


def workload(random):
    sizes = random.choice([1, 1, 4, 12], 90)
    cluster, count = np.repeat(np.arange(1, len(sizes) + 1), sizes), sizes.sum()
    ways = pd.Series(random.choice(list(WAYS), len(sizes)).repeat(sizes))
    runtime_s = random.integers(600, 2400, count)
    return pd.DataFrame(
        {
            "job": [f"{number}.{proc}" for number, size in enumerate(sizes, 1) for proc in range(size)],
            "user": [f"user{number % 3}" for number in cluster],
            "submit_s": FIRST_S + np.sort(random.integers(0, SPAN_S, len(sizes))).repeat(sizes),
            "runtime_s": runtime_s,
            "cpus": 1,
            "request_memory_mib": 1024,
            "request_memory_expr": ways.map({"grows": GROWS}),
            "retry_request_memory": ways.map(RETRIES),
            "peak_memory_mib": random.choice([700, 1500, 3000], count, p=[0.8, 0.1, 0.1]),
            "evicted_after_s": np.where(random.random(count) < 0.08, runtime_s // 4, np.nan),
            "MayRelease": ways.isin(["grows", "released"]),
            "Way": ways,
        }
    )


def ad_of(job, attempts, limit):
    """As in the recorded ads: a retry is a vacate and no hold, and a shadow's hold counts three times."""
    code, subcode, reason = limit
    first, last, (cluster, proc) = attempts[0], attempts[-1], job["job"].split(".")
    outcomes = [each["outcome"] for each in attempts]
    is_done, kills = outcomes[-1] == "finished", outcomes.count("killed")
    holds = kills if code == 26 or job["Way"] not in RETRIES else int(not is_done)
    vacates = {"StartdShutdown": outcomes.count("evicted"), reason: 0 if code == 26 else kills}
    last_s = round(last["end_s"]) - round(last["start_s"])
    ad = {
        "ClusterId": cluster,
        "ProcId": proc,
        "GlobalJobId": f'"submit#{job["job"]}#{job["submit_s"]}"',
        "Owner": f'"{job["user"]}"',
        "QDate": job["submit_s"],
        "JobStatus": 4 if is_done else 5,
        "RequestMemory": int(last["request_memory_mib"]),
        "MemoryProvisioned": last["slot_memory_mib"],
        "ResidentSetSize_RAW": 1024 * job["peak_memory_mib"],
        "LastRemoteHost": f'"slot1_1@{last["machine"]}"',
        "NumJobStarts": len(attempts),
        "NumShadowStarts": len(attempts),
        "NumJobCompletions": int(is_done),
        "JobStartDate": round(first["start_s"]),
        "JobCurrentStartDate": round(last["start_s"]),
        "EnteredCurrentStatus": round(last["end_s"]),
        "CompletionDate": round(last["end_s"]) if is_done else 0,
        "CommittedTime": last_s if is_done else 0,
        "LastRemoteWallClockTime": float(last_s),
        "RemoteWallClockTime": float(sum(round(each["end_s"]) - round(each["start_s"]) for each in attempts)),
    }
    if any(vacates.values()):
        counts = "; ".join(f"{name} = {count}" for name, count in vacates.items() if count)
        ad |= {"NumVacates": sum(vacates.values()), "NumVacatesByReason": f"[ {counts} ]"}
    if holds:
        counted, prefix = holds * (3 if code == 26 else 1), "Last" if is_done else ""
        ad |= {"NumHolds": counted, "NumHoldsByReason": f"[ {reason} = {counted} ]"}
        ad |= {f"{prefix}HoldReasonCode": code, f"{prefix}HoldReasonSubCode": subcode}
    return ad | WAYS[job["Way"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replay_written_as_ads_is_read_back_as_it_happened(seed, tmp_path):
    random, limit = np.random.default_rng(seed), list(LIMITS)[seed % len(LIMITS)]
    today, jobs = policy(RELEASE + LIMITS[limit]), workload(random)
    joins_s, leaves_s = FIRST_S + random.integers(SPAN_S // 4, 3 * SPAN_S // 4, 2)
    stays = {"from_s": [None, None, None, joins_s, None], "until_s": [None, None, None, None, leaves_s]}
    machines = pd.DataFrame({"name": list("abcde"), "cpus": 8, "ram_mib": 24576, **stays})
    run = sw.replay(today, machines, jobs, seed=100 + seed)
    attempts = {name: each.to_dict("records") for name, each in run.attempts.groupby("job")}

    recorded = (SAMPLES / "condor_history_long.txt").read_text().partition("\n\n")[0].splitlines()
    template = dict(line.split(" = ", 1) for line in recorded) | {"Requirements": "TARGET.Memory >= RequestMemory"}
    ads = (template | {"RequestCpus": 1} | ad_of(job, attempts[job["job"]], limit) for job in jobs.to_dict("records"))
    (tmp_path / "history").write_text("".join("".join(f"{n} = {v}\n" for n, v in ad.items()) + "\n" for ad in ads))
    history = sw.read_jobs(tmp_path / "history")

    happened, read = run.jobs.set_index("job"), history.set_index("job").loc[jobs["job"]]
    assert read["recorded_kills"].tolist() == happened["kills"].tolist()
    was_evicted = [any(each["outcome"] == "evicted" for each in attempts[name]) for name in jobs["job"]]
    assert read["evicted_after_s"].notna().tolist() == was_evicted
    assert any(was_evicted)
    is_undone = read.get("recorded_earlier_kills", read["cpus"] * np.nan).isna() & read["request_memory_expr"].isna()
    assert set(read["request_memory_mib"][is_undone]) == {1024}

    result = sw.compare(today, today.updated(RESERVED_MEMORY=512), machines, history, seeds=2)
    assert result.standing == "checked", result.backtest.verdict
    kills = result.backtest.table.set_index("figure").loc["kills"]
    assert kills["recorded"] == run.summary["attempts_killed"] > 20
    assert kills["replayed"] == pytest.approx(kills["recorded"], rel=0.05)
