"""A report's first page: what it decides, how it words a change, and that it is one page."""

import io
import re
import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pypdf
import pytest
from playwright.sync_api import sync_playwright

import slotwise as sw
from browser import find_chromium, require_chromium
from reports import squeezed
from slotwise.model.hardware_change import hardware_change
from slotwise.studies.rollout import rollout_of
from slotwise.views.change_words import change_name, changed_lines
from slotwise.views.document import Code, Page, in_pieces
from slotwise.views.pages.decision import decision, first_page, losers, nobody
from slotwise.views.pdf import as_pdf
from tables import jobs, machine, policy

pytestmark = pytest.mark.xdist_group("first-page")
POOL = machine(16, 32_768, count=2)
CRAMPED = jobs([4096] * 300, submit_s=np.arange(300) * 300.0, runtime_s=5400, peak_memory_mib=2000)
"""They would keep 18 cores busy, and memory lets 16 run."""
GAIN = "MEMORY = 1.5 * $(DETECTED_MEMORY)\n"


def compared(text="", machines=POOL, history=CRAMPED, today="", todays_machines=POOL):
    before = sw.Scenario(policy(today), todays_machines, history)
    return sw.compare(before, sw.Scenario(policy(f"{today}\n{text}"), machines, history), seeds=2)


def front(result):
    found = sw.check(result.proposal.policy, result.proposal.pool.classes)
    return str(first_page(result, rollout_of(result), found, result.cautions))


def recorded():
    replayed = sw.replay(policy(), POOL, CRAMPED).jobs.sort_index()
    return CRAMPED.assign(recorded_start_s=CRAMPED["submit_s"] + replayed["wait_s"])


def test_only_a_checked_gain_is_to_be_adopted():
    assert decision(compared(GAIN, history=recorded())) == "Adopt it: it is better than today."
    unchecked = compared(GAIN)
    assert re.fullmatch("Try it on a small scale first: .*could not be checked.", decision(unchecked))
    # Twelve jobs fit where eight did.
    assert re.search(r"(49|50|51)% more work finishes", front(unchecked)) and nobody(unchecked).startswith("Nobody")
    assert "restarted on 2 machines" in front(unchecked)


@pytest.mark.parametrize(
    ("text", "history", "opening"),
    [
        ("MEMORY = 16384", CRAMPED, "Keep today's setup"),
        (f"{GAIN}RANK = RequestMemory", CRAMPED, "Do not decide yet"),
        (GAIN, CRAMPED.assign(recorded_start_s=CRAMPED["submit_s"] + 1), "Do not decide on these figures yet"),
        (GAIN, CRAMPED.assign(peak_memory_mib=4000), "Weigh the gain against the loss"),
    ],
    ids=["worse", "not modelled", "contradicted", "out of RAM"],
)
def test_the_page_says_no_more_than_the_verdict(text, history, opening):
    result = compared(text, history=history)
    assert decision(result).startswith(opening)
    assert "Nobody" not in front(result) and "is better than today" not in front(result)
    assert all(squeezed(caution)[:40] in squeezed(front(result)).replace("\\", "") for caution in result.cautions[:2])


def test_those_who_lose_are_named():
    history = CRAMPED.assign(user=["ann", "bob"] * 150, request_memory_mib=[1024, 4096] * 150)
    result = compared("START = RequestMemory < 2000", history=history)
    assert losers(result) == ["1 of 2 users: `bob` (150 more jobs abandoned)."]
    assert "150 of 300 jobs would never start" in front(result)


def test_a_loss_for_one_group_is_not_called_one_for_the_pool():
    result = compared(history=CRAMPED[:5])
    for_a_group = replace(result, judgement="worse")
    assert "worse for a part of the pool" in decision(for_a_group)


@pytest.mark.parametrize(
    ("text", "name", "sentence"),
    [
        ("MEMORY = 40960", "Overcommit memory 25%", "Machines advertise 25% more memory than they have"),
        ("MEMORY = 16384", "Advertise 50% of RAM", "Machines advertise 50% of the memory that they have"),
        ("JOB_DEFAULT_REQUESTMEMORY = 1.5 GB", "Default request of 1.5 GiB", "Jobs that ask for no memory get 1.5 GiB"),
        (
            "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {256})",
            "Round to 256 MiB",
            "Requests for memory are rounded up to a multiple of 256 MiB",
        ),
    ],
)
def test_a_change_is_said_in_words(text, name, sentence):
    result = compared(text, history=CRAMPED[:5])
    assert (change_name(result), changed_lines(result)[0].words.sentence) == (name, sentence)


def test_what_is_bought_leaves_out_machines_that_have_left():
    old = pd.DataFrame({"name": ["a", "b", "gone"], "count": [4, 1, 7], "cpus": 8, "ram_mib": 8192})
    old["until_s"] = [np.nan, np.nan, 100]
    new = old.assign(count=[6, 0, 7], ram_mib=16_384)
    result = compared(machines=new, todays_machines=old, history=CRAMPED[:20])
    assert result.hardware.to_buy == "2 machines with 16 cores and 32 GiB of RAM; 32 GiB of RAM for 4 existing machines"
    assert change_name(result) == "Add 2 machines, take out 1 machine and double the RAM in 4 machines"
    assert f"To be bought: {result.hardware.to_buy}" in front(result)
    plan = rollout_of(result)
    assert list(plan.steps["step"][[0, 1, 5, 6]]) == [
        "Add machines",
        "Refit batch 1",
        "Take machines out",
        "The way back",
    ]
    assert re.findall(r"-name (\S+)", " ".join(plan.steps["commands"])) == ["a-1", "a-2", "a-3", "a-4", "b"]
    assert "The config stays as it is" in plan.verdict


@pytest.mark.parametrize("seed", range(10))
def test_the_parts_of_a_hardware_change_sum_to_the_new_pool(seed):
    rng = np.random.default_rng(seed)
    old, new = (
        pd.DataFrame({"name": rng.choice(list("abcdef"), 4, replace=False), "count": rng.integers(1, 4, 4)}).assign(
            cpus=rng.choice([4, 8], 4), ram_mib=rng.choice([1024, 2048], 4)
        )
        for _ in range(2)
    )
    change = hardware_change(*(sw.Scenario(policy(), each, CRAMPED) for each in (old, new)))
    for size in ("cpus", "ram_mib"):
        before, after, added, removed = (
            each["count"] @ each[size] for each in (old, new, change.added, change.removed)
        )
        assert before + added - removed + change.refitted["count"] @ change.growth(size) == after
    assert not hardware_change(*(sw.Scenario(policy(), each, CRAMPED) for each in (old, old.assign(name=list("wxyz")))))


def test_ram_that_the_config_does_not_offer_is_a_risk():
    larger, warning = POOL.assign(ram_mib=65_536), "offers jobs none of the new RAM"
    assert warning in front(compared(machines=larger, today="MEMORY = 32768", history=CRAMPED[:20]))
    result = compared(machines=larger)
    assert warning not in front(result) and "worth its price" in decision(result)


@pytest.fixture(scope="module")
def longest():
    """Many long lines, every kind of loser and of hardware, and cautions."""
    names = [f"a_user_or_a_group_with_a_long_name_{number}" for number in range(6)]
    history = CRAMPED[:120].assign(user=names * 20, group=names * 20, request_memory_mib=[1024, 4096, 9000] * 40)
    clause = " && ".join(f'TARGET.SomeAttribute{number} =!= "some text"' for number in range(9))
    text = "\n".join(f"{knob} = {clause}" for knob in ("RANK", "SUSPEND", "CONTINUE", "KILL", "APPEND_REQUIREMENTS"))
    text += "\nSTART = RequestMemory < 5000\nMEMORY = 60000\nCLAIM_WORKLIFE = 0\nNEGOTIATOR_INTERVAL = 900\n"
    text += "".join(f"GROUP_QUOTA_{name} = 2\n" for name in names) + f"GROUP_NAMES = {' '.join(names)}"
    old = pd.DataFrame({"name": list("abcdefgh"), "cpus": 4, "ram_mib": 9000 + 1024 * np.arange(8)})
    new = old.assign(name=list("abcdwxyz"), cpus=5, ram_mib=old["ram_mib"] + 512)
    return compared(text, new, history, todays_machines=old)


@pytest.mark.parametrize("count", [1, 6])
def test_the_first_page_is_one_page_in_a_pdf_and_in_print(longest, count, tmp_path, monkeypatch):
    require_chromium()
    monkeypatch.setattr("slotwise.views.report_contents.as_pictures", lambda charts: [Code("chart")] * 2)
    options = {f"{number} A name that goes on and on " * 9: longest for number in range(count)}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        page.set_content(sw.report(options, tmp_path / "r.html", keep_names=True).read_text("utf-8"))
        files = [io.BytesIO(page.pdf(format=paper)) for paper in ("A4", "Letter")]
    for file in (*files, sw.report(options, tmp_path / "r.pdf", keep_names=True)):
        first, second = (squeezed(each.extract_text()) for each in pypdf.PdfReader(file).pages[:2])
        assert re.search(r"Seetheplanfor\d+morelines", first) and "processorcoreforanhour" in first
        assert second.startswith("Theevidence" if count == 1 else "OptionA")


def copied_from_a_pdf(code):
    text = pypdf.PdfReader(io.BytesIO(as_pdf(Page("Title", [code])))).pages[0].extract_text()
    return "\n".join(text.splitlines()[1:-1])


def test_long_lines_can_be_pasted_from_a_pdf():
    clause = " && ".join(f'Owner != "it\'s #{number}"' for number in range(20))
    words = ["--set", f"START={clause}", "x" * 200, *(f"node{number}" for number in range(30))]
    command = copied_from_a_pdf(Code(shlex.join(["printf", "%s,", *words]), is_shell=True))
    assert subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout == f"{','.join(words)},"
    config = copied_from_a_pdf(Code(f"START = {clause}", is_config=True))
    assert policy(config).expand("START") == clause and config.count("\n") > 3


def test_a_long_word_is_broken_between_names():
    assert in_pieces("MODIFY_REQUEST_EXPR_REQUESTMEMORY") == ["MODIFY_REQUEST_EXPR_REQUESTMEMORY"]
    pieces = in_pieces("ifThenElse($(DETECTED_MEMORY)>9,quantize(RequestMemory,{128}),MEMORY)")
    assert len(pieces) > 1 and all(piece[-1] in "(,)" for piece in pieces)


def test_a_knob_that_differs_between_classes_is_shown_where_it_changes():
    knob, machines = "MODIFY_REQUEST_EXPR_REQUESTMEMORY", pd.concat([POOL.assign(name="a"), POOL.assign(name="b")])
    today = policy().updated(where="a", **{f"STARTD.{knob}": "RequestMemory"})
    result = sw.compare(
        today, today.updated(**{knob: "quantize(RequestMemory, {512})"}), machines, CRAMPED[:9], seeds=2
    )
    (line,) = changed_lines(result)
    assert (line.proposal, line.where) == ("quantize(RequestMemory, {512})", "elsewhere") and "128" in line.today
    assert change_name(result) == "Round to 512 MiB on some machines"
    assert f"wins over the new `{knob}`" in front(result)


def test_a_gain_that_the_verdict_gives_a_group_is_on_the_page():
    quotas = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = {}\nGROUP_QUOTA_b = {}"
    result = compared(quotas.format(4, 12), history=CRAMPED.assign(group=["a", "b"] * 150), today=quotas.format(8, 8))
    assert result.judgement == "worse" and "It is a gain for `b`" in front(result)


def test_the_page_says_why_a_history_cannot_tell():
    assert "touches none of the jobs" in front(compared("JOB_DEFAULT_REQUESTMEMORY = 512", history=CRAMPED[:9]))


def test_a_wait_that_remains_is_not_shorter_by_all_of_it():
    result = compared(GAIN, today="MEMORY = 16384")
    assert result.figure("mean_wait_s")["proposal"] > 0 and re.search(r"Waits are 99\.\d% shorter", front(result))
