"""Each chart's title, worked out again from the run's own tables.

On every sample, on the recorded site, and on random small pools whose proposals change policy and machines.
"""

import os
import re

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from recorded import SITE
from slotwise.figures import amount, duration, rough_percent
from slotwise.studies.vms import vms_in
from slotwise.views import wording
from slotwise.views.charts import choices, ledger, leftovers, machine_map, over_time, staircase, usage, vms, waits
from tables import INSTANT, jobs, machine, policy

SEEDS = range(int(os.environ.get("SLOTWISE_TITLE_SEEDS", "8")))
SAMPLE_JOBS = 4000
NOT_LOSSES = ["used", "unmeasured", "starting", "idle"]
WHILE_JOBS_WAIT = ["stranded", "fragment", "withheld", "scheduling", "draining"]


def random_sides(seed):
    draw = np.random.default_rng(seed)
    count = int(draw.integers(1, 120))
    requests_mib = draw.choice([np.nan, 300, 1000, 3000, 7000, 10**6], count, p=[0.2, 0.2, 0.2, 0.2, 0.18, 0.02])
    history = jobs(
        requests_mib,
        cpus=draw.choice([1, 1, 2, 4], count),
        submit_s=draw.integers(0, draw.choice([10, 10**4, 10**6]), count),
        runtime_s=draw.integers(60, 5000, count),
        peak_memory_mib=draw.choice([np.nan, 100, 900, 2500], count),
        request_disk_kib=draw.choice([1000, 6 * 10**6]),
        retry_request_memory=draw.choice([None, "8000"]),
        group="a",
    )
    lines = [
        "MEMORY = 1.5 * $(DETECTED_MEMORY)",
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {2048})",
        "JOB_DEFAULT_REQUESTMEMORY = 3000",
        "GROUP_NAMES = a\nGROUP_QUOTA_a = 5",
        "VM_MEMORY = 5000",
        "CGROUP_MEMORY_LIMIT_POLICY = hard",
    ]

    def side():
        names = draw.permutation(["small", "large", "new"])[: draw.integers(1, 4)]
        sizes = ((int(draw.choice([4, 8])), int(draw.choice([8192, 16384])), name) for name in names)
        classes = [
            machine(cpus, mib, name=name, count=int(draw.integers(1, 4)), disk_kib=10**7) for cpus, mib, name in sizes
        ]
        return policy("\n".join(line for line in lines if draw.random() < 0.35)), pd.concat(classes), history

    return side(), side()


@pytest.fixture(scope="module", params=[*sw.samples.names(), "site", *SEEDS])
def runs(request):
    """Today's and the proposal's."""
    if request.param == "site":
        today = tuple(sw.read_site(SITE))
        proposal = today[0].updated(MEMORY="2 * $(DETECTED_MEMORY)"), *today[1:]
    elif isinstance(name := request.param, str):
        tables = sw.samples.machines(name), sw.samples.jobs(name).head(SAMPLE_JOBS)
        today, proposal = (sw.samples.policy(name), *tables), (sw.samples.proposal(name), *tables)
    else:
        today, proposal = random_sides(request.param)
    return sw.replay(*today), sw.replay(*proposal, baseline=today[0])


def line_called(words):
    causes = [("stranded", cause) for cause in wording.LACKED] + [("withheld", cause) for cause in wording.WITHHOLDERS]
    known = [*((line, "") for line in wording.LINE_WORDS), *causes]
    return next(key for key in known if wording.line_words(*key).lower() == words.lower())


def number(text):
    return 0 if text == "no" else int(text.replace(",", ""))


@pytest.mark.parametrize("resource", ["memory", "cpus"])
@pytest.mark.parametrize("is_compared", [False, True])
def test_the_ledger_names_the_largest_loss_or_move_as_a_share_of_todays_pool(runs, resource, is_compared):
    today, shown = runs[0], runs[is_compared]
    panel = ledger.ledger_panel(ledger.amounts_of(today) if is_compared else None, ledger.amounts_of(shown), resource)
    pool = today.summary["capacity_gib_hours" if resource == "memory" else "capacity_core_hours"]
    before, after = (
        pd.Series({line: run.amount(resource, line) / pool for line in wording.LINE_WORDS}) for run in (today, shown)
    )
    losses, moves = after.drop(NOT_LOSSES), (after - before).abs().drop(NOT_LOSSES)
    assert set(panel.rows["line"].dropna()) == set(after.index[np.maximum(before, after) >= 0.001])
    if panel.title.endswith(" wasted"):
        assert losses.max() < 0.001 and ("next to" in panel.title) == losses.any()
        return
    share, words, way, earlier = re.fullmatch(
        r"\w+: (.+?) (?:is|are) (.*?)(?:, (up|down) from (\S+))?", panel.title
    ).groups()
    line, cause = line_called(words)
    assert share == (f"{after[line]:.1f} times today's total" if after[line] > 1 else rough_percent(after[line]))
    if way:
        assert earlier == rough_percent(before[line]) and (way == "up") == (after[line] > before[line])
        assert line == losses.idxmax() or moves[line] > moves.max() - 0.01
    else:
        assert line == losses.idxmax() and moves.max() <= max(0.01, losses.max() / 10)
    if cause:
        both = pd.concat([today.ledger, shown.ledger]).query("resource == @resource and line == @line")
        assert both["amount"][both["limited_by"] == cause].sum() >= 0.99 * both["amount"].sum()


def test_a_loss_above_todays_whole_pool_is_not_given_as_a_share():
    """Four jobs of an hour run together on four cores, or one by one while 3, 2 and 1 wait: 6 core-hours of 4."""
    tables = machine(4, 8000), jobs([2000] * 4, runtime_s=3600)
    one_by_one = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="8000")
    sides = (
        ledger.amounts_of(sw.replay(each, *tables))
        for each in (policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="2000"), one_by_one)
    )
    assert re.match(r"Cores: 1\.5 times today's total is stranded", ledger.ledger_panel(*sides, "cpus").title)


def counted_at(run, moment_s):
    """The waiting jobs, the free cores, the free MiB, and the machines with a free core."""
    attempts, submitted = run.attempts, run.jobs[run.jobs["submit_s"] <= moment_s]
    running = attempts.query("start_s <= @moment_s < end_s")
    starts_later = submitted["job"].isin(attempts["job"][attempts["start_s"] > moment_s])
    is_cut_off = (submitted["starts"] == 0) & ~submitted["abandoned"]
    waiting = ((starts_later | is_cut_off) & ~submitted["job"].isin(running["job"])).sum()
    slots = run.pool.slots.assign(machine=run.pool.machines["machine"].to_numpy()[run.pool.slots["machine_row"]])
    cores = slots.groupby("machine")["cpus"].sum().sub(running.groupby("machine")["slot_cpus"].sum(), fill_value=0)
    return waiting, cores.sum(), slots["memory_mib"].sum() - running["slot_memory_mib"].sum(), (cores > 0).sum()


@pytest.mark.parametrize("part", [None, 0.3])
def test_the_machines_at_a_moment(runs, part):
    for run in runs:
        time_s = part and run.window[0] + part * (run.window[1] - run.window[0])
        moment_s = time_s or run.busiest_moment_s
        waiting, cores, mib, hosts = counted_at(run, moment_s)
        memory, free_cores = machine_map.machine_panels(run, time_s)
        told = re.fullmatch(r"After (.*), with (\S+) jobs? waiting, (\S+) cores? and (\S+) GiB are free", memory.title)
        assert told[1] == duration(moment_s - run.window[0])
        assert (number(told[2]), number(told[3]), told[4]) == (waiting, cores, amount(mib / 1024))
        assert waiting or "queue" not in memory.caption
        assert f" on {hosts:,} machine" in free_cores.title if cores else free_cores.title == "No core is free"

        title, _, words = leftovers.leftovers_panel(run, time_s).title.partition(". Main cause: ")
        told = re.search(
            r", (\S+) jobs? (?:that will start )?waits?(?: beside (\S+) free cores?|, and (no) core is free)?$", title
        )
        assert number(told[1]) == waiting and (not waiting or number(told[2] or told[3]) == cores)
        then = run.timeline.query("resource == 'cpus' and start_s <= @moment_s < end_s and line in @WHILE_JOBS_WAIT")
        assert bool(words) == bool(waiting and cores and then["amount"].any())
        assert not words or line_called(words) == then.set_index(["line", "limited_by"])["amount"].idxmax()


def test_the_ledger_over_time(runs):
    for run in runs:
        panel = over_time.timeline_panel(run, "memory")
        mean, most = re.search(r"jobs use (\S+) on average, and (\S+) at most", panel.title).groups()
        assert mean == rough_percent(run.amount("memory", "used", "unmeasured") / run.summary["capacity_gib_hours"])
        at_work = panel.rows[panel.rows["line"].isin(map(wording.line_words, ["used", "unmeasured"]))]
        highest = at_work.groupby("start")["share"].sum().max() if len(at_work) else 0
        assert float(most.strip("<%")) == pytest.approx(100 * highest, abs=0.8)


def test_request_against_use(runs):
    known = runs[1].jobs.dropna(subset=["request_memory_mib", "peak_memory_mib"])
    ratios = known["peak_memory_mib"].clip(lower=1) / known["request_memory_mib"].clip(lower=1)
    title = usage.usage_panel(runs[1].jobs).title
    if known.empty:
        assert title.startswith("No job")
    else:
        above = [rough_percent((ratios > 1).mean())] if (ratios > 1).any() else []
        assert re.findall(r"\S+%", title) == [rough_percent(ratios.median()), *above]


def test_waits_by_size(runs):
    today, proposal = (run.jobs for run in runs)
    title = waits.waits_panel(waits.waits_of(*runs)).title
    cores = pd.cut(today["cpus"], [0, 1, 7, np.inf], labels=["1 core", "2-7 cores", "8+ cores"]).astype(str)
    gib = 2 ** np.ceil(np.log2((today["request_memory_mib"].fillna(0) / 1024).clip(lower=1)))
    sizes = cores + gib.map(lambda bound: f", up to {bound:.0f} GiB" if bound <= 64 else ", over 64 GiB")
    before, after = (side["wait_s"].groupby(sizes).mean() for side in (today, proposal))
    if after.isna().all():
        assert title == "No job starts"
        return
    size, wait, earlier = re.fullmatch(r"Jobs of (.*) wait longest: (.*?)(?: \(today: (.*)\))?", title).groups()
    assert after[size] == after.max() and wait == duration(after.max())
    assert (earlier or wait) == duration(before[size]).replace("none", "none starts")


def test_the_staircase_and_the_requests_under_it(runs):
    top_mib = max(map(staircase.shown_range_mib, runs))
    for name in {name for run in runs for name in run.pool.largest_classes[:1]}:
        panel = staircase.staircase_panel(*(staircase.staircase(run, name, top_mib) for run in runs), name)
        has_today, has_proposal = (name in set(run.pool.classes["name"]) for run in runs)
        assert ("no such machine" in panel.caption, "no machine of" in panel.title) == (not has_today, not has_proposal)
        if has_proposal:
            drawn = panel.rows[panel.rows["series"].str.endswith("proposal", na=False)]
            worst = drawn.loc[(drawn["slot_mib"] - drawn["request_mib"]).idxmax()]
            request_mib, slot_mib = int(worst["request_mib"]), worst["slot_mib"]
            assert (
                f"up to {slot_mib - request_mib:,.0f} MiB" in panel.title
                if slot_mib > request_mib
                else "never" in panel.title
            )
        taken = {mib for run in runs for mib in run.jobs["request_memory_mib"][run.jobs["used_default"]].dropna()}
        assert len(taken) > 2 or taken <= set(panel.rows.dropna(subset="mark")["request_mib"])
    takers, title = runs[1].jobs["used_default"].sum(), staircase.requests_panel(runs[1], top_mib).title
    assert f"applies to {takers:,} of {len(runs[1].jobs):,} job" in title if takers else title.startswith("No job")


def test_vms_are_counted_on_each_sides_own_machines(runs):
    tables = [vms_in(run.policy, run.pool, 2048) for run in runs]
    panel = vms.vms_panel(*tables, 2048)
    now, earlier = re.fullmatch(
        r"The pool has room for (\S+) VMs? of 2,048 MiB(?: \(today: (\S+)\))?", panel.title
    ).groups()
    assert [number(earlier or now), number(now)] == [(each["vms_that_fit"] * each["count"]).sum() for each in tables]
    for side, table in zip(("today", "proposal"), tables, strict=True):
        drawn = panel.rows[panel.rows["side"].str.contains(side)]
        assert (
            drawn[["name", "vms_that_fit"]].to_numpy().tolist() == table[["name", "vms_that_fit"]].to_numpy().tolist()
        )


def test_the_librarys_free_cores_are_stranded_by_the_vm_budget():
    run = sw.replay(sw.samples.policy("library"), sw.samples.machines("library"), sw.samples.jobs("library"))
    assert leftovers.leftovers_panel(run).title.endswith("beside 255 free cores. Main cause: stranded by VM_MEMORY")


def test_cores_that_lack_only_disk_are_called_stranded():
    node = machine(4, 16384, disk_kib=10**6)
    run = sw.replay(policy(), node, jobs([500] * 3, request_disk_kib=6 * 10**5), assumptions=INSTANT)
    assert (
        "2 jobs wait beside 3 free cores. Main cause: stranded for lack of disk"
        in leftovers.leftovers_panel(run, 1800).title
    )


def test_advertising_more_memory_is_not_shown_as_less_waste():
    history = jobs([4096] * 2, peak_memory_mib=1024)
    sides = (sw.replay(policy(MEMORY=mib), machine(2, 8192), history, window=(600, 3000)) for mib in (8192, 16384))
    panel = ledger.ledger_panel(*map(ledger.amounts_of, sides), "memory")
    assert panel.title == "Memory: 75% is asked for and never used"
    assert panel.caption.endswith("The proposal offers more, so its shares sum to 200%.")


@pytest.mark.parametrize(
    ("risks", "title"),
    [
        ([0, 0.005, 0.24], "Up to a factor of 2 the risk stays within 1%; at 3 it reaches 24%"),
        ([0, 0.3, 0.005], "Up to a factor of 1 the risk stays within 1%; at 2 it reaches 30%"),
        ([0, 0, 0], "Up to a factor of 3 the risk stays within 1%"),
        ([0.05, 0.1, 0.2], "Even at a factor of 1 the risk is 5.0%; at 3 it reaches 20%"),
        ([np.nan] * 3, "Without usage figures, the risk cannot be known"),
    ],
)
def test_the_risk_curve(risks, title):
    table = pd.DataFrame({"factor": [1, 2, 3], "risk_low": 0, "risk_high": risks, "finished_core_hours": 10})
    assert choices.risk_panel(table).title == title


def test_the_risk_curve_and_the_sentence_under_it_say_at_which_factor_the_pool_stands():
    sides = policy(RESERVED_MEMORY=1000), policy(MEMORY="4 * $(DETECTED_MEMORY)")
    node, history = machine(8, 8192), jobs([3000] * 8, peak_memory_mib=3000)
    today, proposal = (sw.replay(side, node, history) for side in sides)
    table = pd.DataFrame({"factor": [1, 2], "risk_low": 0, "risk_high": [0, 0.5], "finished_core_hours": 10})
    marks = choices.risk_panel(table, today.pool, proposal.pool).rows.dropna(subset="mark")
    assert dict(zip(marks["factor"], marks["mark"], strict=True)) == {1: "factor, today: 1", 4: "factor, proposal: 4"}
    assert wording.ram_overrun(today).startswith("With MEMORY at 1 times the RAM, jobs' peaks never pass")
    assert wording.ram_overrun(proposal).startswith("With MEMORY at 4 times the RAM, jobs' peaks pass it for")
    assert "cannot be known" in wording.ram_overrun(sw.replay(sides[0], node, jobs([3000])))
    rows = sw.charts.risk_against_overcommit(sides[1], node, history).datasets["rows"]
    assert [row["mark"] for row in rows if row["factor"] == 4] == [None, "factor: 4"]


def test_machines_that_are_listed_one_by_one_share_a_bar_if_they_fare_alike():
    nodes = pd.concat(machine(8 if number < 15 else 2, 65536, name=f"n{number}") for number in range(20))
    panel = vms.vms_panel(*(sw.vms(policy(VM_MEMORY=mib), nodes, 1000) for mib in (1000, 4000)), 1000)
    assert panel.title == "The pool has room for 70 VMs of 1,000 MiB (today: 20)"
    drawn = panel.rows[["name", "count", "vms_that_fit"]].to_numpy().tolist()
    assert drawn == [["n0 +14", 15, 1], ["n15 +4", 5, 1], ["n0 +14", 15, 4], ["n15 +4", 5, 2]]
