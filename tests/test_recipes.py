"""Each recipe answers its question, on a pool whose answer is worked by hand."""

import re
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
RECIPES = {
    int(section.partition(".")[0]): "".join(re.findall(r"(?s)```python\n(.*?)```", section))
    for section in PAGE.split("\n## ")[1:]
}
NODE = machine(8, 16384)
DEFAULT_4096 = "JOB_DEFAULT_REQUESTMEMORY = 4096"


def wasteful(request_mib=4096):
    """Four at a time fit the node, so half of its cores are stranded. Eight would fit what they use."""
    return jobs([request_mib] * 48, peak_memory_mib=1000, user="ann")


@pytest.fixture
def cook(tmp_path, monkeypatch):
    """Runs a recipe. Gives what it printed, on one line, and its variables."""
    monkeypatch.chdir(tmp_path)

    def run(number, config, history, machines=NODE):
        printed, site = [], sw.Scenario(policy(config), machines, history)
        names = {"sw": sw, "site": site, "today": site.policy, "machines": machines, "jobs": history}
        exec(RECIPES[number], names := names | {"print": lambda *parts, **_: printed.extend(map(str, parts))})
        return " ".join(" ".join(printed).split()), names

    return run


def test_every_recipe_has_a_test():
    tested = {int(found[1]) for name in globals() if (found := re.match(r"test_(\d+)_", name))}
    assert tested == set(RECIPES)


def test_1_a_change_wins_over_a_prefixed_line(cook):
    said, _ = cook(1, "STARTD.MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {4096})", wasteful(2048))
    assert "The proposal is better" in said and "4,096 MiB 2,048 MiB" in said


def test_2_memory_strands_half_of_the_cores(cook):
    said, _ = cook(2, "", wasteful())
    assert "memory strands 50% of the cores" in said
    assert float(re.search(r"over_request ([\d.]+)", said)[1]) == pytest.approx(1 - 1000 / 4096, abs=0.02)


def test_3_the_risk_begins_where_the_peaks_pass_the_ram(cook):
    """Five peaks of 3,000 MiB fit 16,384, and six do not."""
    said, _ = cook(3, "", wasteful().assign(peak_memory_mib=3000))
    safe = re.findall(r"([\d.]+) times the RAM: No machine runs out", said)
    risky = re.findall(r"([\d.]+) times the RAM: Machines would be out of RAM", said)
    assert (safe, risky) == (["1", "1.25"], ["1.5", "2"])


def test_4_a_small_default_kills_and_retries_rescue(cook):
    history = wasteful(None)
    said, names = cook(4, DEFAULT_4096, history)
    assert re.search(r" 512 0 .* 48 48 .* 1024 .* 0 0 .* 2048 ", said), said
    attempts = sw.replay(names["today"], NODE, names["retrying"]).attempts
    assert attempts.groupby("request_memory_mib")["outcome"].unique().map(list).to_dict() == {
        512: ["killed"],
        2048: ["finished"],
    }
    assert "kills rise from 0 to 48" in said


@pytest.mark.parametrize("config", ["", "use POLICY : Hold_If_Memory_Exceeded"])
def test_5_names_who_is_held_at_each_grace(cook, config):
    history = jobs([1024] * 5, user=["ann", "bob", "bob", "cy", "di"], peak_memory_mib=[1100, 1400, 1400, 2000, 900])
    said, _ = cook(5, config, history)
    held = {grace: re.findall(r"'(\w+)': (\d)", users) for grace, users in re.findall(r"(\d+)% grace: {(.*?)}", said)}
    assert {grace: dict(users) for grace, users in held.items()} == {
        "0": {"ann": "1", "bob": "2", "cy": "1"},
        "20": {"bob": "2", "cy": "1"},
        "50": {"cy": "1"},
    }


def test_6_gives_the_share_that_was_measured(cook):
    said, _ = cook(6, "", jobs([1024] * 4, peak_memory_mib=[500, 600, 700, None]))
    assert re.search(r"measured usage 75(\.0)?%", said)


def test_7_ranks_the_users_and_leaves_unmeasured_jobs_alone(cook):
    """ann leaves 3,096 MiB unused for 48 hours."""
    history = pd.concat([wasteful(), jobs([1024, 2000], peak_memory_mib=[900, None], user="bob")], ignore_index=True)
    said, names = cook(7, "", history)
    assert re.search(r"ann 48 145\.125.* bob 2 ", said) and "The proposal is better" in said
    assert names["fitted"]["request_memory_mib"].tolist() == [1200] * 48 + [1080, 2000]


def test_8_names_the_clause_that_fails(cook):
    said, _ = cook(8, "", wasteful())
    assert "`TARGET.Memory >= RequestMemory` is false: `16384 >= 204800`" in said


def test_9_names_the_restart_and_what_an_upgrade_breaks(cook):
    config = "JOB_TRANSFORM_NAMES = Old\nJOB_TRANSFORM_Old = [ set_RequestMemory = max({RequestMemory, 512}) ]"
    said, _ = cook(9, config, wasteful())
    assert "[needs-restart] RESERVED_MEMORY" in said and "Under 25.14: The schedd ignores JOB_TRANSFORM_OLD" in said


def test_10_static_slots_are_the_only_change(cook):
    """Two types of slot today. Then eight of (16,384 - 384) / 8 MiB, which is too little for the site's default."""
    layout = "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 50%\nNUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2 = 50%\n"
    config = f"{layout}SLOT_TYPE_1_PARTITIONABLE = true\nRESERVED_MEMORY = 384\n{DEFAULT_4096}\nCLAIM_WORKLIFE = 0"
    said, names = cook(10, config, wasteful(None))
    assert all("SLOT" in knob for knob in names["today"].diff(names["static"]))
    assert sw.slots(names["static"], NODE)["memory_mib"].tolist() == [2000] * 8
    assert re.search("With static slots: .*48 of 48 jobs would never start", said)
    assert all(f"{{{mib}}}" in said for mib in (128, 512, 2048))


def test_11_draining_starts_a_big_job_sooner_and_has_a_cost(cook):
    """Small jobs, staggered, keep the node from ever being empty until they run out."""
    small = jobs([1024] * 80, submit_s=range(0, 80 * 450, 450), user="ann")
    big = jobs([1024], submit_s=4000, cpus=8, user="bob")
    said, names = cook(11, "CLAIM_WORKLIFE = 0", pd.concat([small, big], ignore_index=True))
    wait_s = names["result"].by_size.iloc[-1]
    assert wait_s["baseline"] > 35_000 - 4000 and wait_s["proposal"] < wait_s["baseline"] / 2
    today, draining = map(float, re.findall(r"([\d.]+) core-hours are drained", said))
    assert "proposal: mean wait, s" in said and today == 0 < draining


def test_12_both_options_win_and_only_overcommit_has_a_risk(cook, monkeypatch):
    reported = {}
    monkeypatch.setattr(sw, "report", lambda options, *_, **__: reported.update(options))
    cook(12, "", wasteful().assign(peak_memory_mib=4000))
    bought, overcommitted = reported["Buy RAM"], reported["Overcommit"]
    assert "more work finishes" in bought.verdict and bought.risk.high == 0
    assert "more work finishes" in overcommitted.verdict and overcommitted.risk.high > 0.9


def test_13_the_group_with_large_jobs_pays(cook):
    config = "GROUP_NAMES = big, small\nGROUP_QUOTA_DYNAMIC_big = 0.5\nGROUP_QUOTA_DYNAMIC_small = 0.5"
    history = jobs([4096, 1024] * 60, group=["big", "small"] * 60, user=["ann", "bob"] * 60)
    said, names = cook(13, config + "\nCLAIM_PARTITIONABLE_LEFTOVERS = false", history, NODE.assign(count=4))
    assert names["charged"].expand("SLOT_WEIGHT") == "max({Cpus, Memory / 2048.0})"
    assert "Group `big` loses" in said and "work_proposal, core-hours" in said


def test_14_advises_the_slot_that_holds_the_peak(cook):
    said, names = cook(14, "", wasteful())
    assert 1000 <= names["advice"].table["request_memory_mib"].item() <= 2048
    assert Path("advice/users/ann.html").exists() and "The proposal is better" in said


def test_15_finds_the_default_and_tries_its_cure(cook):
    said, names = cook(15, DEFAULT_4096, wasteful(None))
    assert "cause is the default request" in said and "The proposal is better" in said
    assert list(names["today"].diff(names["proposal"])) == ["JOB_DEFAULT_REQUESTMEMORY"]


def test_16_names_the_machine_that_has_not_restarted(cook, monkeypatch):
    machines = pd.concat([NODE.assign(name=name) for name in ("old", "new")], ignore_index=True)
    later = machines.assign(recorded_memory_mib=[16384, 20000])
    monkeypatch.setattr(sw, "read_site", {"after": sw.Scenario(policy("MEMORY = 20000"), later, wasteful())}.get)
    said, _ = cook(16, "", wasteful(), machines.assign(recorded_memory_mib=16384))
    assert "only partly in effect" in said and "Not in effect on: ['old']" in said
