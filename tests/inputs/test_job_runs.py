"""What the reader makes of a job's ending. The ads are synthetic, with the codes of condor_holdcodes.h."""

import json

import pandas as pd
import pytest

import slotwise as sw
from recorded import RECORDINGS, SAMPLES
from tables import machine, policy

OVER, UNDER = {"ResidentSetSize_RAW": 1100 * 1024}, {"ResidentSetSize_RAW": 900 * 1024}


@pytest.fixture
def read(tmp_path):
    def jobs(*ads):
        usual = {"QDate": 100, "ClusterId": 1, "RemoteWallClockTime": 60.0, "RequestMemory": 1000}
        lines = ("".join(f"{name} = {value}\n" for name, value in (usual | ad).items()) + "\n" for ad in ads)
        (tmp_path / "history").write_text("".join(lines))
        return sw.read_jobs(tmp_path / "history")

    return jobs


def test_only_an_ending_for_memory_makes_the_peak_a_lower_bound(read):
    endings = [
        ("killed", {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 0}),
        ("killed", {"JobStatus": 3, "LastHoldReasonCode": 21, "LastHoldReasonSubCode": 102}),
        ("killed", {"JobStatus": 3, "VacateReasonCode": 34, "VacateReasonSubCode": 102}),
        ("killed", {"JobStatus": 5, "HoldReasonCode": 26, "HoldReason": '"zu viel"'} | OVER),
        ("held", {"JobStatus": 5, "HoldReasonCode": 26, "HoldReason": '"Too long; memory is fine"'} | UNDER),
        ("killed", {"JobStatus": 3, "LastJobStatus": 2, "RemoveReason": '"Site rule 7"'} | OVER),
        ("removed", {"JobStatus": 3, "RemoveReason": '"too much memory (by user ann)"'} | OVER),
        ("removed", {"JobStatus": 3, "LastJobStatus": 2, "LastHoldReasonCode": 34}),
        ("held", {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 104}),
        ("held", {"JobStatus": 5, "HoldReasonCode": 13, "HoldReason": '"no file memory.dat"'}),
        ("finished", {"JobStatus": 4, "LastHoldReasonCode": 34}),
    ]
    jobs = read(*(ad | {"ProcId": proc} for proc, (_, ad) in enumerate(endings)))
    assert list(jobs["recorded_outcome"]) == [outcome for outcome, _ in endings]
    assert list(jobs["peak_is_lower_bound"]) == [outcome == "killed" for outcome, _ in endings]


def test_the_peak_is_the_best_figure_there_is_and_zero_is_none(read):
    usages = [
        {"ResidentSetSize_RAW": 500001, "ResidentSetSize": 750000},
        {"ResidentSetSize": 750000},
        {"MemoryUsage": 12},
        {"ResidentSetSize_RAW": 0, "ResidentSetSize": 0, "MemoryUsage": "((ResidentSetSize + 1023) / 1024)"},
    ]
    jobs = read(*(ad | {"ProcId": proc} for proc, ad in enumerate(usages)))
    assert list(jobs["peak_memory_mib"].fillna(-1)) == [489, 733, 12, -1]
    assert "peaks of 2 jobs" in jobs.attrs["notes"][0]


def test_a_second_start_without_a_hold_is_an_outside_eviction(read):
    twice = {"NumJobStarts": 2, "CommittedTime": 45}
    jobs = read(twice, twice | {"ProcId": 1, "LastHoldReasonCode": 34})
    assert jobs[["runtime_s", "evicted_after_s"]].fillna(-1).to_numpy().tolist() == [[45, 15], [45, -1]]


def test_what_policies_read_is_kept(read):
    own = {"PeriodicRelease": "HoldReasonCode == 34", "PeriodicHold": "false", "JobPrio": 5, "MaxJobRetirementTime": 0}
    job = read(own | {"VMMemory": 3, "Runtime": 7, "RequestCpus": "JobPrio - 1"}).iloc[0]
    kept = ["PeriodicRelease_expr", "priority", "MaxJobRetirementTime", "VMMemory", "Runtime", "cpus"]
    assert job[kept].tolist() == ["HoldReasonCode == 34", 5, 0, 3, 7, 4]
    assert pd.isna(job.get("PeriodicHold_expr"))


def test_a_job_in_both_queue_and_history_counts_as_it_ended(read):
    jobs = read({"JobStatus": 2, "JobCurrentStartDate": 110, "ServerTime": 120}, {"JobStatus": 4})
    assert (list(jobs["runtime_s"]), jobs.attrs["left_out"]) == ([60], {"it is in the input twice": "1.0"})


def test_only_the_retries_that_are_left_are_kept(read):
    step = '"REQUIREMENTS true\x1eSET RequestMemory {}"'
    listed = {
        "TransformBody_RequestMemory": step.format("RetryRequestMemory[0]"),
        "RetryRequestMemory": "{ 512,2048,4096 }",
    }
    jobs = read({"TransformBody_RequestMemory": step.format(1024)}, listed | {"ProcId": 1})
    assert list(jobs["retry_request_memory"]) == ["1024", "2048, 4096"]


def each(read, *ads):
    return read(*(ad | {"ClusterId": number} for number, ad in enumerate(ads))).sort_values("ClusterId")


def test_the_recorded_holds_by_a_periodic_rule_are_one_kill_at_most(read):
    recording = json.loads((RECORDINGS / "behaviours/g_periodic_hold.json").read_text())
    for run in recording["observed"]["runs"]:
        for step in ("vacated", "released"):
            ads = {ad["job"]: {name: json.dumps(cell) for name, cell in ad.items() if cell} for ad in run[step]}
            # The shadow held 2.0, and NumHolds is 3 or 4. The schedd held 7.0 when it was idle, for its rounded usage.
            assert each(read, ads["2.0"], ads["7.0"])["recorded_kills"].tolist() == [1, 0]


GROWS = "ifThenElse(MemoryUsage is undefined, 500, 2 * MemoryUsage)"


@pytest.mark.parametrize(
    ("starts", "holds", "vacates", "more", "kills", "is_evicted"),
    [
        (2, "", "StartdShutdown = 1", {}, 0, True),
        (2, "", "JobOutOfResources = 1", {}, 1, False),
        (3, "", "JobOutOfResources = 1; StartdDraining = 1", {}, 1, True),
        (3, "JobOutOfResources = 2", "JobOutOfResources = 2", {"LastHoldReasonCode": 34}, 2, False),
        (2, "JobOutOfResources = 1", "", {"LastHoldReasonCode": 34, "LastHoldReasonSubCode": 104}, 0, False),
        (2, "SystemPolicy = 3", "", {"LastHoldReasonCode": 26, "RequestMemory": GROWS}, 1, False),
        (3, "SystemPolicy = 6", "", {"LastHoldReasonCode": 26, "RequestMemory": GROWS}, 2, False),
        (3, "SystemPolicy = 3", "", {"LastHoldReasonCode": 26, "RequestMemory": GROWS}, 1, True),
        (4, "JobPolicy = 3", "StartdShutdown = 2", {"LastHoldReasonCode": 3, "RequestMemory": GROWS}, 1, True),
        (2, "SystemPolicy = 3", "", {"LastHoldReasonCode": 26}, 0, False),
        (2, "SubmittedOnHold = 1", "ReconnectFailed = 1", {"LastHoldReasonCode": 15}, 0, True),
        (2, "", "StartdPreemptExpression = 1", {}, 0, True),
        (2, "", "StartdPreemptExpression = 1", {"RequestMemory": GROWS}, 0, False),
        (2, "", "", {"NumJobCompletions": 2}, 0, False),
    ],
)
def test_the_counters_tell_kills_from_evictions(starts, holds, vacates, more, kills, is_evicted, read):
    ad = UNDER | {"NumJobStarts": starts, "CommittedTime": 60, "RemoteWallClockTime": 60 + 10 * (starts - 1)}
    ad |= {"NumHoldsByReason": f"[ {holds} ]", "NumVacatesByReason": f"[ {vacates} ]"}
    ad["NumVacates"] = sum(int(word.strip(";")) for word in vacates.split()[2::3])
    job = read(ad | more).iloc[0]
    assert (job["recorded_kills"], job.fillna(0)["evicted_after_s"]) == (kills, 10 if is_evicted else 0)


def retried(times, request, line, **more):
    body = f'"REQUIREMENTS VacateReasonSubCode == 102\x1e{line}"'
    counters = {"NumVacates": times, "NumVacatesByReason": f"[ StartdHeldJob = {times} ]"} if times else {}
    asked = {"RequestMemory": request, "TransformBody_RequestMemory": body, "ResidentSetSize_RAW": 650 * 1024}
    return asked | counters | {"NumJobStarts": times + 1} | more


LISTED = "EVALSET RequestMemory RetryRequestMemory[RetryRequestMemoryIndex?:0]"
INCREASED = "EVALSET RequestMemory MIN({NextRequestMemory, MaxRequestMemory})"


@pytest.mark.parametrize(
    ("ad", "first", "earlier"),
    [
        # The first two are the recorded hold-retry-increase and hold-retry-list, which began at 256.
        (retried(2, 768, INCREASED, NextRequestMemory="RequestMemory + 256", MaxRequestMemory=2048), 256, 0),
        (retried(2, 1024, LISTED, RetryRequestMemory="{ 512,1024 }"), 512, 1),
        (retried(2, 1200, INCREASED, NextRequestMemory="RequestMemory * 2", MaxRequestMemory=9000), 300, 0),
        (retried(1, 700, INCREASED, NextRequestMemory="RequestMemory * 2", MaxRequestMemory=700), 700, 1),
        (retried(1, 1024, "SET RequestMemory 1024"), 1024, 1),
    ],
)
def test_a_job_gets_back_the_earliest_request_that_its_ad_shows(ad, first, earlier, read):
    jobs = read(ad)
    job = jobs.iloc[0]
    assert (job["request_memory_mib"], job.get("recorded_earlier_kills", 0)) == (first, earlier)
    assert job["recorded_kills"] == ad["NumVacates"]
    run = sw.replay(policy("use POLICY : Hold_If_Memory_Exceeded"), machine(1, 9000), jobs)
    assert run.summary["attempts_killed"] + earlier == ad["NumVacates"]
    assert run.attempts["request_memory_mib"].iloc[-1] == ad["RequestMemory"]


@pytest.mark.parametrize(("siblings", "first"), [([256, 256], 256), ([256, 300], 1024), ([800], 1024)])
def test_a_cluster_shows_the_first_request_if_its_other_jobs_agree(siblings, first, read):
    line = "SET RequestMemory 1024"
    others = [retried(0, request, line, ProcId=proc) for proc, request in enumerate(siblings, 1)]
    assert read(retried(1, 1024, line), *others)["request_memory_mib"].tolist() == [first, *siblings]


def test_a_retry_for_disk_is_no_kill(read):
    ad = retried(1, 700, "SET RequestMemory 1024", TransformBody_RequestDisk='"SET RequestDisk 9"')
    assert read(ad)["recorded_kills"].tolist() == [0]


def test_the_recorded_retry_gets_its_first_request_from_the_log():
    history, log = SAMPLES / "condor_history_long.txt", SAMPLES / "job_event_log_alice.txt"
    columns = ["request_memory_mib", "recorded_kills"]
    assert sw.read_jobs(history).set_index("job").loc["2.0", columns].tolist() == [1024, 1]
    assert sw.read_jobs([log, history]).set_index("job").loc["2.0", columns].tolist() == [256, 1]


def test_a_job_enters_the_queue_when_it_could_first_run(read):
    started = {"JobStartDate": 5000, "NumJobStarts": 1}
    deferral = "TARGET.HasJobDeferral && (time() + ScheddInterval) >= DeferralTime && time() < DeferralTime + 0"
    jobs = each(
        read,
        started,
        started | {"JobMaterializeDate": 4000},
        started | {"LastHoldReasonCode": 16, "StageInFinish": 130},
        started | {"LastHoldReasonCode": 15},
        started | {"NumHoldsByReason": "[ UserRequest = 1 ]"},
        started | {"DeferralTime": 5100, "DeferralPrepTime": 60, "ScheddInterval": 300, "Requirements": deferral},
        {"JobStatus": 1, "RemoteWallClockTime": 0, "LastHoldReasonCode": 15, "EnteredCurrentStatus": 700},
    )
    assert jobs["submit_s"].tolist() == [100, 4000, 130, 5000, 5000, 4740, 700]
    assert jobs["requirements_expr"].dropna().tolist() == ["TARGET.HasJobDeferral"]


def test_jobs_that_run_or_wait_take_their_room(read):
    idle = {"JobStatus": 1, "RemoteWallClockTime": 0, "ServerTime": 900}
    jobs = read(
        {"ClusterId": 1, "Owner": '"ann"'},
        idle | {"ClusterId": 1, "ProcId": 1, "Owner": '"ann"'},
        idle | {"ClusterId": 2, "Owner": '"bo"', "JobStatus": 7, "JobCurrentStartDate": 200},
        idle | {"ClusterId": 3, "Owner": '"bo"'},
        idle | {"ClusterId": 4, "Owner": '"cy"', "RequestMemory": 10**6},
        idle | {"ClusterId": 5, "DeferralTime": 9000},
        idle | {"ClusterId": 6, "JobUniverse": 7},
    )
    assert jobs["runtime_s"].tolist() == [60, 60, 700, 700, 380]
    assert jobs["recorded_outcome"].tolist() == ["finished", "waiting", "running", "waiting", "waiting"]
    causes = sw.backtest(policy(), machine(8, 16384), jobs).causes
    assert "jobs that really ran cannot start" not in causes  # 4.0 fits nowhere, and never ran.


def test_old_jobs_of_the_queue_enter_as_the_history_begins(read):
    now = 10**7
    history = [{"ProcId": proc, "QDate": now + proc} for proc in range(100)]
    old = {"ServerTime": now + 500, "JobStartDate": 200, "JobCurrentStartDate": 200}
    jobs = read(*history, old | {"ClusterId": 2, "JobStatus": 2}, old | {"ClusterId": 3, "JobStatus": 5})
    assert jobs.set_index("job").loc["2.0", ["submit_s", "runtime_s"]].tolist() == [now, 500]
    assert jobs.attrs["left_out"] == {"it last ran before the history begins": "3.0"}


def ran(cluster, queued_s, start_s, runtime_s=60, schedd="ap1"):
    times = {"QDate": queued_s, "JobStartDate": start_s, "RemoteWallClockTime": runtime_s}
    ids = {"ClusterId": cluster, "GlobalJobId": f'"{schedd}#{cluster}.0#{queued_s}"'}
    return ids | times | {"JobStatus": 4, "EnteredCurrentStatus": start_s + runtime_s}


def test_jobs_that_lingered_do_not_stretch_a_history(read):
    now, old = 10**7, 200
    history = [ran(10 + at, now + at, now + at) for at in range(300)]
    held_for_months = ran(1, old, old) | {"JobStatus": 3, "EnteredCurrentStatus": now + 99}
    jobs = read(*history, held_for_months, ran(2, old, now + 50), ran(3, old, old, now + 70 - old)).set_index("job")
    assert jobs.loc[["2.0", "3.0"], ["submit_s", "runtime_s"]].to_numpy().tolist() == [[now, 60], [now, 70]]
    assert jobs.attrs["left_out"] == {"it last ran before the history begins": "1.0"}


@pytest.mark.parametrize("runtime_s", [60, 5 * 86400])
def test_a_whole_history_keeps_its_times(read, runtime_s):
    submits_s = [10**7 + 7200 * at for at in range(200)]
    jobs = read(*(ran(at, time_s, time_s, runtime_s) for at, time_s in enumerate(submits_s)))
    assert (jobs["submit_s"].tolist(), set(jobs["runtime_s"])) == (submits_s, {runtime_s})


@pytest.mark.parametrize(("busy_from_day", "is_told"), [(26, True), (0, False)])
def test_a_busy_schedd_whose_history_is_shorter_is_pointed_out(read, busy_from_day, is_told):
    quiet = [ran(day, 10**7 + day * 86400, 10**7 + day * 86400, schedd="ap2") for day in range(30)]
    times_s = range(10**7 + busy_from_day * 86400, 10**7 + 30 * 86400, 3600)
    notes = read(*quiet, *(ran(at, time_s, time_s) for at, time_s in enumerate(times_s))).attrs["notes"]
    assert any("1 schedd with much of the work begin 26" in note for note in notes) == is_told


def test_a_parallel_job_takes_all_of_its_slots(read):
    parallel = {"JobUniverse": 11, "RequestCpus": 4, "NumJobStarts": 1}
    hosts = {"LastRemoteHost": '"slot1@a"', "RemoteHosts": '"slot1@a,slot1_2@b,slot1_3@b"'}
    second_part = {"ProcId": 1, "MaxHosts": 2, "RequestCpus": 1, "NumJobStarts": 0, "RemoteWallClockTime": 0}
    jobs = read(parallel | hosts | {"MaxHosts": 3}, parallel | second_part, {"ClusterId": 2, "MaxHosts": 5})
    assert jobs["job"].tolist() == ["1.0", "1.0.1", "1.0.2", "1.1", "1.1.1", "2.0"]
    assert jobs["recorded_machine"][:3].tolist() == ["a", "b", "b"]
    run = sw.replay(policy(), machine(32, 16384), jobs)
    assert run.summary["finished_core_hours"] == pytest.approx((12 + 2 + 1) / 60)
    with pytest.raises(sw.InputError, match="1,000,000,000 nodes"):
        read(parallel | {"MaxHosts": 10**9})


def test_the_submitter_is_the_one_that_the_accountant_sees(read):
    names = [
        ({}, "", "portal"),
        ({"AccountingGroup": "cms.prod.ann"}, "cms.prod", "ann"),
        ({"AccountingGroup": "cms.j.doe", "AcctGroup": "cms", "AcctGroupUser": "j.doe"}, "cms", "j.doe"),
        ({"AccountingGroup": "bo", "AcctGroupUser": "bo"}, "", "bo"),
        ({"AccountingGroup": "lhcb.cy", "AcctGroup": "cms", "AcctGroupUser": "ann"}, "lhcb", "cy"),
        ({"AcctGroup": "cms"}, "", "portal"),
        ({"NiceUser": True}, "nice-user", "portal"),
    ]
    ads = ({name: json.dumps(cell) for name, cell in ad.items()} | {"Owner": '"portal"'} for ad, *_ in names)
    jobs = each(read, *ads)
    assert jobs[["group", "user"]].fillna("").to_numpy().tolist() == [[group, user] for _, group, user in names]
    site = policy(START='TARGET.Owner == "portal" && TARGET.AcctGroup =?= "cms"')
    assert sw.replay(site, machine(8, 16384), jobs).summary["jobs_started"] == 3


@pytest.mark.parametrize(
    "clause",
    ['AccountingGroup =?= "cms.ann"', 'AcctGroup =?= "cms"', "JobPrio > 0", 'ConcurrencyLimits =?= "db:2"'],
)
def test_expressions_see_the_plain_columns_under_htcondors_names(clause):
    accounting = {"user": "ann", "group": ["cms", None], "priority": [5, None], "concurrency_limits": ["db:2", None]}
    jobs = pd.DataFrame({"submit_s": 0, "runtime_s": 60, "cpus": 1, **accounting})
    assert sw.replay(policy(START=f"TARGET.{clause}"), machine(8, 16384), jobs).jobs["starts"].tolist() == [1, 0]


def test_a_sites_own_priority_and_group_stay_its_attributes(read):
    site, pool = policy(START='TARGET.Priority =?= "high" && TARGET.Group =?= "cms"'), machine(8, 16384)
    ads = each(read, {"Priority": '"high"', "Group": '"cms"'}, {"Priority": '"low"', "Group": '"cms"'})
    table = pd.DataFrame({"submit_s": 0, "runtime_s": 60, "cpus": 1, "priority": ["high", "low"], "group": "cms"})
    for jobs in (ads, table):
        assert sw.replay(site, pool, jobs).jobs["starts"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("column", "cells", "test"),
    [
        ("priority", [9, 1], "> 3"),
        ("priority", [0.9, 0.1], "> 0.5"),
        ("priority", ["p2", "p1"], '== "p2"'),
        ("priority", [True, False], "=?= true"),
        ("group", [2, 1], "== 2"),
    ],
)
def test_expressions_read_a_priority_or_a_group_by_its_columns_name(column, cells, test):
    jobs = pd.DataFrame({"submit_s": 0, "runtime_s": 60, "cpus": 1, column: cells})
    run = sw.replay(policy(START=f"TARGET.{column} {test}"), machine(8, 16384), jobs)
    assert run.jobs["starts"].tolist() == [1, 0]


def test_an_ad_written_as_a_run_ended_does_not_run_on(read):
    runs = {"JobStatus": 2, "JobCurrentStartDate": 200}
    jobs = each(read, runs | {"EpochWriteDate": 230}, runs | {"JobDuration": 40.0}, runs, {"CompletionDate": 900})
    assert jobs["runtime_s"].tolist() == [30, 40, 700, 60]
