import itertools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import first_allocation
import slotwise as sw
from reports import all_content, shown_text
from slotwise.metrics.retry_steps import LEAST_GROWTH, cheapest_steps, steps_from
from slotwise.model.pool import build_pool
from slotwise.model.request_sizes import RequestSizes
from tables import PARTITIONABLE, machine, policy

SEEDS = int(os.environ.get("SLOTWISE_ADVICE_SEEDS", 6))
CONDOR_BIN = os.environ.get("SLOTWISE_CONDOR_BIN")
POOL = machine(32, 65_536, count=4)
HARD = PARTITIONABLE + "CGROUP_MEMORY_LIMIT_POLICY = hard\n"
BY_STARTD = PARTITIONABLE + "CGROUP_MEMORY_LIMIT_POLICY = none\nPREEMPT = MemoryUsage > Memory\n"
BY_STARTD += "WANT_HOLD = $(PREEMPT)\nWANT_SUSPEND = false\n"
RETRYING = {
    "by command": policy(),
    "a ladder": policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {1024, 3072, 8192})"),
    "by release": policy(HARD, "24.0"),
    "no count of holds": policy(HARD, "8.8"),
    "held by the startd": policy(BY_STARTD),
}


def history(peaks_mib, request_mib=16_384, **columns):
    """Jobs of an hour, ten minutes apart."""
    table = {"user": "ann", "submit_s": 600.0 * np.arange(len(peaks_mib)), "runtime_s": 3600, "cpus": 1}
    return pd.DataFrame(table | {"request_memory_mib": request_mib, "peak_memory_mib": peaks_mib} | columns)


def long_tailed(seed=0, count=240, **columns):
    return history(np.random.default_rng(seed).lognormal(7, 0.7, count).round().clip(50, 16_000), **columns)


def only_row(jobs, today=None, machines=POOL):
    (row,) = sw.advise(today or policy(), machines, jobs).table.itertuples()
    return row


def steps(row):
    return [row.request_memory_mib, *map(int, filter(None, row.retry_request_memory.split(",")))]


def test_a_case_worked_by_hand():
    """Of 100 later jobs, 90 hold 1 GiB. Ten hold half of that and then 5 GiB. Today all hold 16."""
    advice = sw.advise(policy(), POOL, history(([950] * 9 + [4750]) * 30))
    assert advice.table.to_dict("records") == [
        {
            **{"user": "ann", "cpus": 1, "jobs": 300, "request_memory_mib": 1024},
            **{"retry_request_memory": "5120, 24576", "share_retried": 0.1},
            **{"saved_gib_hours": pytest.approx(1600 - 90 - 10 * 5.5), "reason": ""},
        }
    ]
    assert "would take 5 more core-hours" in " ".join(advice.notes)
    assert advice.submit_lines(0) == "request_memory = 1GB\nretry_request_memory = 5GB, 24GB\n"


@pytest.mark.parametrize("seed", range(12))
def test_steps_are_the_cheapest_of_all(seed):
    random = np.random.default_rng(seed)
    sizes, shares, retries, lost = (
        np.cumsum(random.integers(1, 9, 9)) * 128.0,
        random.random(9),
        1 + seed % 3,
        seed / 11,
    )

    def held(places):
        places = np.array(places)
        killed = sum(sizes[place] * shares[place + 1 :].sum() for place in places)
        return sizes[places[places.searchsorted(range(9))]] @ shares + lost * killed

    ladders = [[*lower, 8] for count in range(retries + 1) for lower in itertools.combinations(range(8), count)]
    allowed = [each for each in ladders if all(sizes[each[:-2]] * LEAST_GROWTH <= sizes[each[1:-1]])]
    costs, ways = cheapest_steps(sizes, shares, lost, retries)
    assert held(steps_from(costs.argmin(), ways)) == pytest.approx(costs.min()) == min(map(held, allowed))


def test_dearer_kills_raise_the_first_request():
    cheap, dear = (
        sw.advise(policy(), POOL, long_tailed(count=900), assumptions=sw.Assumptions(limit_passed_at=share)).table
        for share in (0.05, 1)
    )
    assert cheap["request_memory_mib"][0] < dear["request_memory_mib"][0]


@pytest.mark.parametrize(
    ("jobs", "reason"),
    [
        (history([1000] * 200 + [5000] * 100), "On 100 later jobs, the first request would have killed 100%."),
        (history([15_000] * 300), "saved next to nothing"),
        (history([np.nan] * 300), "No job has a measured peak."),
        (history([0, 0, 1000] * 100), "Most jobs have no measured peak."),
        (history([1000] * 5), "too few jobs"),
        (history([1000] * 300, cpus=64), "No slot has the cores"),
        (history([1000] * 300, vm_memory_mib=16_384), "vanilla"),
    ],
)
def test_withheld_advice_keeps_todays_request(jobs, reason):
    advice = sw.advise(policy(), POOL, jobs.sample(frac=1, random_state=0))
    (row,) = advice.table.itertuples()
    assert reason in row.reason and (steps(row), row.share_retried, row.saved_gib_hours) == ([16_384], 0, 0)
    assert advice.transform == advice.submit_lines(0) == "" and "Keep today's" in repr(advice)
    assert set(advice.followed(jobs)["request_memory_mib"]) == {16_384}


def test_a_workload_that_creeps_gets_a_larger_first_request():
    row = only_row(history([1000] * 200 + [1400] * 100))
    assert 1400 <= row.request_memory_mib <= 2048 and (row.share_retried, row.reason) == (0, "")


def test_a_lower_bound_is_not_taken_for_the_peak():
    true_mib = np.random.default_rng(0).lognormal(7.6, 0.5, 600)
    jobs = history(true_mib.clip(max=2048), 2048, peak_is_lower_bound=true_mib > 2048)
    row = only_row(jobs)
    assert row.reason == "" and steps(row)[-1] >= true_mib.max() and (true_mib > row.request_memory_mib).mean() < 0.4
    assert only_row(jobs.assign(peak_is_lower_bound=False)).reason


def test_the_default_is_todays_request_of_those_who_ask_for_nothing():
    row = only_row(history([950] * 300, np.nan), policy(JOB_DEFAULT_REQUESTMEMORY=4096))
    assert (row.request_memory_mib, row.saved_gib_hours) == (1024, pytest.approx(300))


@pytest.mark.parametrize("by", [["user", "step"], ["group"]])
def test_a_small_group_borrows_from_its_own_parent(by):
    """Alone, its one job could only be judged, and not fitted to."""
    parts = [("ann", "a", "bio.big", 900, 200), ("bob", "a", "phys.big", 7000, 200)]
    parts += [("ann", "b", "bio.new", 900, 1), ("bob", "b", "phys.new", 7000, 1)]
    jobs = pd.concat(history([mib] * count, user=u, step=s, group=g) for u, s, g, mib, count in parts)
    small = sw.advise(policy(), POOL, jobs, by).table.query("jobs == 1")
    assert small["request_memory_mib"].between([900, 7000], [1152, 8192]).all() and not small["reason"].any()


def test_every_group_has_a_row():
    jobs = history([900] * 1200, user=[f"u{number % 40}" for number in range(1200)], cpus=[1, 1, 4] * 400)
    assert sw.advise(policy(), POOL, jobs).table["jobs"].tolist() == [20] * 40 + [10] * 40
    advice = sw.advise(policy(), POOL, jobs.assign(cpus=1, Step=["a", None] * 600), "STEP")
    assert advice.table["Step"].isna().tolist().count(True) == 1 and "isUndefined(Step)" in advice.transform
    assert advice.followed(jobs.assign(cpus=1, Step=[None, "new"] * 600))["request_memory_mib"].max() == 16_384


@pytest.mark.parametrize("by", ["step", "peak_memory_mib", "request_memory_mib", None, [3]])
def test_a_column_that_makes_no_groups_is_refused(by):
    with pytest.raises(sw.InputError, match="Choose from user"):
        sw.advise(policy(), POOL, long_tailed(), by)


def test_sizes_fit_the_rounding_and_the_machines_that_have_the_cores():
    machines = pd.DataFrame({"name": ["wide", "tall"], "cpus": [32, 4], "ram_mib": [20_000, 500_000]})
    today = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {1500})")
    narrow, wide = (steps(only_row(long_tailed(cpus=cpus), today, machines)) for cpus in (1, 8))
    assert not any(size % 1500 for size in narrow + wide) and wide[-1] == 19_500 < narrow[-1]


def test_where_each_machine_rounds_by_its_own_ram_the_coarsest_slot_counts():
    today = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, $(DETECTED_MEMORY) / 32)")
    machines = pd.DataFrame({"name": ["a", "b"], "cpus": 8, "ram_mib": [32 * 1024, 32 * 1536]})
    sizes = RequestSizes(today.config, build_pool(today, machines), 1, 0)
    assert sizes.slots_mib(np.array([1000, 1600, 3073])).tolist() == [1536, 3072, 4608]
    assert sizes.slots_mib(np.array([4100, 4609])).tolist() == [5120, 6144]


def test_jobs_that_are_tied_to_small_machines_still_finish():
    machines = pd.DataFrame({"name": ["small", "large"], "cpus": 32, "ram_mib": [17_000, 500_000]})
    jobs = history([950] * 299 + [15_000], requirements_expr='TARGET.Machine == "small"')
    advice = sw.advise(policy(), machines, jobs)
    assert advice.table["request_memory_mib"][0] == 1024
    assert sw.replay(policy(), machines, advice.followed(jobs)).jobs["finished"].all()


def test_static_slots_are_the_only_sizes():
    layout = "SLOT_TYPE_1 = cpus=1, memory=2000\nNUM_SLOTS_TYPE_1 = 8\nSLOT_TYPE_1_PARTITIONABLE = false\n"
    layout += "SLOT_TYPE_2 = cpus=1, memory=17000\nNUM_SLOTS_TYPE_2 = 2\nSLOT_TYPE_2_PARTITIONABLE = false\n"
    assert steps(only_row(long_tailed(), policy(layout))) == [2000, 17_000]


@pytest.mark.parametrize(
    "today",
    [
        policy(CGROUP_MEMORY_LIMIT_POLICY="none"),
        policy(BY_STARTD, WANT_HOLD="false"),
        policy().updated(where="node-1", CGROUP_MEMORY_LIMIT_POLICY="none"),
    ],
    ids=["no limit", "evicted and not held", "one machine with no limit"],
)
def test_no_retry_is_advised_that_could_not_happen(today):
    machines = pd.DataFrame({"name": ["node-1", "node-2"], "cpus": 32, "ram_mib": 65_536})
    (first_mib,) = steps(only_row(history(([950] * 9 + [4750]) * 30), today, machines))
    assert 4750 < first_mib < 6000
    assert "too small for 1 " in only_row(history([950] * 299 + [4750]), today, machines).reason


@pytest.mark.parametrize(
    "today",
    [
        policy(SYSTEM_PERIODIC_HOLD="JobStatus == 1 && NumJobStarts > 1"),
        policy(SYSTEM_PERIODIC_REMOVE="NumJobStarts > 2"),
        policy(START="NumJobStarts < 2"),
        policy(BY_STARTD, SYSTEM_MAX_RELEASES=2),
    ],
)
def test_no_more_retries_are_advised_than_the_site_allows(today):
    advice = sw.advise(today, POOL, jobs := long_tailed())
    assert advice.table["retry_request_memory"][0].isdigit()
    assert sw.replay(today, POOL, advice.followed(jobs)).jobs["finished"].all()


def test_a_limit_below_the_slot_is_allowed_for():
    today = policy(CGROUP_MEMORY_LIMIT_POLICY="custom", CGROUP_HARD_MEMORY_LIMIT_EXPR="0.8 * Memory")
    jobs = history([950] * 60)
    followed = sw.advise(today, POOL, jobs).followed(jobs)
    assert followed["request_memory_mib"].max() < 1500 and sw.replay(today, POOL, followed).jobs["kills"].sum() == 0


@pytest.mark.parametrize(
    "knobs",
    [
        {"START": 'Owner == "ann"'},
        {"SUBMIT_REQUIREMENT_NAMES": "A", "SUBMIT_REQUIREMENT_A": 'RequestMemory > 0 && Owner == "ann"'},
    ],
)
def test_a_pool_that_takes_only_its_own_users_is_advised_too(knobs):
    assert steps(only_row(long_tailed(), policy(**knobs))) == steps(only_row(long_tailed()))


def sizes_of(run):
    return run.attempts.sort_values(["job", "attempt"])[["job", "slot_memory_mib", "outcome"]].to_numpy().tolist()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_table_the_followed_jobs_and_the_transform_agree_in_a_replay(seed):
    today, by = list(RETRYING.values())[seed % len(RETRYING)], [["user"], ["group", "Step"]][seed % 2]
    columns = {"user": ["ann", "bob o'c", "ann"] * 80, "group": ["bio", None] * 120, "Step": [1, 1, 2, 2] * 60}
    jobs = long_tailed(seed, **columns)
    advice = sw.advise(today, POOL, jobs, by)
    followed = sw.replay(today, POOL, advice.followed(jobs))
    applied = sw.Policy.parse(today.to_config() + advice.transform, today.release)
    assert sizes_of(sw.replay(applied, POOL, jobs)) == sizes_of(followed)
    assert followed.jobs["finished"].all() and followed.jobs["kills"].any()

    attempts = followed.attempts.assign(job=followed.attempts["job"].astype(int))
    attempts["gib_hours"] = attempts.eval("slot_memory_mib * (end_s - start_s)") / 1024 / 3600
    of_job = attempts.groupby("job").agg(slots=("slot_memory_mib", list), gib_hours=("gib_hours", "sum"))
    for row in advice.table.query("reason == ''").itertuples():
        own = of_job[advice.outcomes["row"] == row.Index]
        later = own[advice.outcomes["is_later"][own.index]]
        assert all(slots == steps(row)[: len(slots)] for slots in own["slots"])
        assert row.share_retried == pytest.approx((later["slots"].map(len) > 1).mean())
        assert row.saved_gib_hours == pytest.approx((16 - later["gib_hours"]).sum(), rel=0.001)


@pytest.mark.parametrize("name", RETRYING)
def test_the_syntax_fits_the_release(name):
    today = RETRYING[name]
    lines = sw.advise(today, POOL, long_tailed()).submit_lines(0)
    assert ("retry_request_memory" in lines) == (name in ("by command", "a ladder")) != ("periodic_release" in lines)
    assert ("NumJobStarts" in lines) == (name == "no count of holds")


def test_a_history_gets_the_transform_as_it_gets_the_lines():
    """Its users write +AccountingGroup, and one has a release rule of its own."""
    jobs = long_tailed(
        group="a.b", Owner="robot", AccountingGroup="a.b.ann", PeriodicRelease_expr="HoldReasonCode == 3"
    )
    jobs["recorded_start_s"] = jobs["submit_s"]
    for today in (RETRYING["by command"], RETRYING["by release"]):
        advice = sw.advise(today, POOL, jobs, ["group", "user"])
        applied = sw.Policy.parse(today.to_config() + advice.transform, today.release)
        by_lines = sw.replay(today, POOL, advice.followed(jobs))
        assert sizes_of(sw.replay(applied, POOL, jobs, baseline=today)) == sizes_of(by_lines)
        assert by_lines.jobs["kills"].any() and by_lines.jobs["finished"].all()


def condor(*words):
    environment = os.environ | {"CONDOR_CONFIG": os.devnull}
    done = subprocess.run([Path(CONDOR_BIN, words[0]), *words[1:]], env=environment, capture_output=True, check=False)
    assert b"ERROR" not in done.stderr  # condor_transform_ads exits with 1 when all is well.
    lines = (line.partition("=") for line in done.stdout.decode().split("\n"))
    return {name.strip(): re.sub(r"[ ()]", "", text) for name, _, text in lines}


@pytest.mark.skipif(not CONDOR_BIN, reason="SLOTWISE_CONDOR_BIN names no folder with HTCondor's tools")
@pytest.mark.parametrize("name", RETRYING)
def test_the_real_tools_make_the_same_job_of_the_lines_and_of_the_transform(name, tmp_path):
    jobs = long_tailed(group="a.b", Owner="robot", AccountingGroup="a.b.ann")
    advice = sw.advise(RETRYING[name], POOL, jobs, ["group", "user"])
    (tmp_path / "sub").write_text(f"executable = /bin/true\n{advice.submit_lines(0)}queue\n")
    (tmp_path / "rules").write_text(advice.transform.partition("@=end")[2].partition("@end")[0])
    submitted = condor("condor_submit", "-dry-run", "-", tmp_path / "sub")
    for group in ("a.b.ann", "a.ann"):
        ad = f'JobUniverse = 5\nOwner = "robot"\nAccountingGroup = "{group}"\nRequestCpus = 1\nRequestMemory = 7\n'
        (tmp_path / "ad").write_text(ad)
        edited = condor("condor_transform_ads", "-rules", tmp_path / "rules", "-in", tmp_path / "ad")
        if group == "a.ann":
            assert edited.get("RequestMemory", "7") == "7"
            continue
        for attribute in ("RequestMemory", "RetryRequestMemory", "TransformOnEvict", "TransformBody_RequestMemory"):
            assert edited.get(attribute) == submitted.get(attribute)
        assert edited.get("PeriodicRelease", "").removesuffix("||false") == submitted.get("PeriodicRelease", "")


def test_a_users_page_shows_nothing_of_other_users(tmp_path):
    """Whatever the other member of the group does, short of changing its sizes."""
    ann, pages = history([950] * 90, group="bio", submit_s=600 * np.arange(90) + 1), []
    for name, count, request_mib in (("bob", 600, 8192), ("cyd", 900, 4096)):
        other = history([950] * count, request_mib, user=name, group="bio", submit_s=np.linspace(0, 53_400, count))
        lab = history([950] * 30, user=name, group=f"{name}lab")
        sw.advise(policy(), POOL, pd.concat([ann, other, lab]), "group").export(tmp_path / name)
        pages.append((tmp_path / name / "users" / "ann.html").read_text())
    text = shown_text(tmp_path / "bob" / "users" / "ann.html")
    assert pages[0] == pages[1] and "request_memory = 1GB" in text and "90 jobs" in text and "94% less" in text
    assert "boblab" in all_content(tmp_path / "bob" / "users" / "bob.html")


def test_users_text_stays_text(tmp_path):
    names = ["../up", "Ann", "ann", "<script>x</script>", 'a" || true || "', "$(FOO)", "two\nlines", "é" * 300]
    advice = sw.advise(policy(), POOL, history([900] * 240, user=names * 30))
    *pages, transform = advice.export(tmp_path / "out")
    assert sorted(tmp_path.rglob("*.html")) == sorted(pages) and {page.parent.name for page in pages} == {"users"}
    assert len({page.name.lower() for page in pages}) == 8 and not any("<script" in page.read_text() for page in pages)
    assert transform.read_text(encoding="utf-8").count("@=end") == 5 and "leaves out 3 groups" in " ".join(advice.notes)
    with pytest.raises(sw.InputError, match="is not empty"):
        advice.export(tmp_path / "out")


@pytest.mark.parametrize(("peak_mib", "clashes"), [(3000, True), (1000, False)])
def test_advice_that_spends_the_overcommitted_memory_says_so_first(peak_mib, clashes):
    """Today 16 jobs share 64 GiB. With the advice it is 32, which is too many if each uses 3,000 MiB."""
    advice = sw.advise(policy(MEMORY=131_072), machine(32, 65_536), history([peak_mib] * 90, 8192))
    assert advice.verdict.startswith("Lower the overcommit") == advice.transform.startswith("# Lower") == clashes


@pytest.mark.parametrize("sigma", [0.5, 1, 1.5])
def test_long_tailed_steps_waste_less_than_with_one_retry_at_the_maximum(sigma):
    found = first_allocation.wastes(first_allocation.workflow(0, sigma), "step", 32, 65_536)
    assert found["advice"] <= 0.85 * found["first allocation"]


@pytest.mark.skipif(not first_allocation.PUBLIC_DATA, reason="SLOTWISE_PUBLIC_DATA names no folder of public traces")
@pytest.mark.parametrize("name", first_allocation.TRACES)
def test_public_traces_waste_no_more_than_with_one_retry_at_the_maximum(name):
    jobs, cpus, ram_mib = first_allocation.trace(name)
    found = first_allocation.wastes(jobs, "user", cpus, ram_mib)
    assert found["advice"] <= 1.05 * found["first allocation"]


def test_advice_says_whose_config_is_assumed_and_why_it_asks_for_more(tmp_path):
    (tmp_path / "submit.conf").write_text("JOB_DEFAULT_REQUESTMEMORY = 1024\n", encoding="utf-8")
    today = sw.Policy.read(submit=tmp_path / "submit.conf", release="25.7")
    history = pd.DataFrame({"submit_s": range(60), "runtime_s": 600, "cpus": 1, "peak_memory_mib": [900, 1500] * 30})
    result = sw.advise(today, POOL, history)
    assert "Today 50% of them need more than they ask for." in result.verdict
    assert any("execute machines was not given" in note for note in result.notes)


def test_jobs_that_follow_the_advice_are_no_history_to_contradict_a_replay(tmp_path):
    jobs = history([900] * 60)
    jobs = jobs.assign(recorded_start_s=jobs["submit_s"] + 30, recorded_slot_mib=16_384, recorded_outcome="finished")
    today = policy()
    advice = sw.advise(today, POOL, jobs)
    followed = advice.followed(jobs)
    followed.to_csv(tmp_path / "followed.csv", index=False)
    for table in (followed, advice.followed(followed), sw.read_jobs(tmp_path / "followed.csv")):
        assert sw.risk(today, POOL, table).standing == "unchecked"
    assert sw.sweep(today, POOL, followed, CLAIM_WORKLIFE=[0]).standing == "unchecked"
    assert sw.compare(today, today.updated(CLAIM_WORKLIFE=0), POOL, followed, seeds=2).standing == "unchecked"
    with pytest.raises(sw.InputError, match="edited"):
        sw.backtest(today, POOL, followed)
    sides = (sw.Scenario(today, POOL, table) for table in (jobs, followed))
    assert sw.compare(*sides, seeds=2).standing == "checked"
    assert sw.risk(today, POOL, advice.followed(jobs.assign(user="stranger"))).standing == "checked"


def test_a_killed_job_outgrew_its_old_request_and_not_the_advised_one():
    advice = sw.advise(policy(), POOL, history([3000] * 60))
    killed = history([500], request_mib=512, peak_is_lower_bound=True)
    assert sw.replay(policy(), POOL, advice.followed(killed)).summary["attempts_killed"] == 0
