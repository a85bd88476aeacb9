"""Who gains and who loses."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import slotwise as sw
from sharing_traps import AB, NO_LEFTOVERS, POOL, quotas
from slotwise.metrics.by_group import by_group
from slotwise.metrics.measures import ABANDONED, WAIT, WORK
from slotwise.metrics.noise import students_t
from slotwise.views.charts.ledger import amounts_of, ledger_panel
from slotwise.views.charts.leftovers import leftovers_panel
from tables import INSTANT, jobs, machine, policy

QUICK = "NEGOTIATOR_INTERVAL = 20\nCLAIM_WORKLIFE = 0\n"
EVEN, UNEVEN = policy(QUICK + quotas(12, 12)), policy(QUICK + quotas(16, 8))
TWO_GROUPS = jobs([1024] * 480, group=["a", "b"] * 240, user=["ann", "ben"] * 240)


@pytest.fixture(scope="module")
def shifted():
    return sw.compare(EVEN, UNEVEN, POOL, TWO_GROUPS, seeds=4)


def test_a_quota_moved_between_groups_is_a_gain_for_one_and_a_loss_for_the_other(shifted):
    groups = shifted.by_group.set_index("group")
    assert groups["effect"].to_dict() == {"a": "gains", "b": "loses"}
    # 240 jobs of an hour run in 20, 15 or 30 turns, and the mean job waits for half of all but one.
    assert groups["baseline"].tolist() == pytest.approx([9.5 * 3600] * 2, rel=0.02)
    assert groups["proposal"].tolist() == pytest.approx([7 * 3600, 14.5 * 3600], rel=0.02)
    # A third of its cores moves. Leftovers let a group pass its quota by up to 3 of those 4.
    assert groups["work_relative"].mul([1, -1]).between(1 / 12, 1 / 3 + 0.01).all()
    assert re.search(r"Group `b` loses: its waits are 5\d% longer .* and \d+% less of its work", shifted.verdict)
    assert "It is a gain for `a`." in shifted.verdict


def test_the_groups_add_up_to_the_pool(shifted):
    groups = shifted.by_group
    for side in ("baseline", "proposal"):
        assert groups[f"work_{side}"].sum() == pytest.approx(shifted.figure(WORK)[side])
        assert np.average(groups[side], weights=groups["jobs"]) == pytest.approx(shifted.figure(WAIT)[side])


def test_a_swap_that_leaves_the_pool_as_it_was_is_a_trade_off():
    result = sw.compare(policy(QUICK + quotas(8, 16)), UNEVEN, POOL, TWO_GROUPS, seeds=3)
    assert result.judgement == "mixed"
    assert result.verdict.startswith("The proposal is a trade-off among the groups. For the pool as a whole, there is")


def test_a_group_can_lose_under_a_full_queue_alone():
    sparse = TWO_GROUPS.assign(submit_s=3600 * np.arange(480))
    result = sw.compare(EVEN, UNEVEN, POOL, sparse, seeds=4)
    loser = result.by_group.set_index("group").loc["b"]
    assert (loser["change"], loser["work_change"], loser["effect"]) == ("no clear change", "less", "loses")
    assert "Group `b` loses" in result.verdict


def test_a_group_that_is_shut_out_loses_and_nobody_is_said_to_gain_by_that():
    result = sw.compare(EVEN, policy(QUICK + AB + "GROUP_QUOTA_a = 24"), POOL, TWO_GROUPS, seeds=2)
    assert "Group `b` loses: none of its work finishes and 240 more of its jobs are abandoned." in result.verdict
    assert " gain" not in result.verdict and "nan" not in str(result)


def test_charging_for_memory_helps_the_sample_and_its_heavy_group_pays():
    today, proposal = sw.samples.policy("groups"), sw.samples.proposal("groups")
    result = sw.compare(today, proposal, sw.samples.machines("groups"), sw.samples.jobs("groups"))
    effects = result.by_group.set_index("group")["effect"].to_dict()
    assert effects == {"physics": "gains", "chemistry": "gains", "genomics": "loses"}
    assert result.judgement == "better" and "better for the pool as a whole" in result.verdict
    assert "Group `genomics` loses" in result.verdict


def test_case_makes_no_second_group_and_jobs_of_none_have_a_row():
    mixed = jobs([1024] * 4, group=["Bio", "bio", None, "BIO"])
    result = sw.compare(policy(), policy(), POOL, mixed, seeds=2)
    assert result.by_group[["group", "jobs", "effect"]].values.tolist() == [["Bio", 3, ""], ["<none>", 1, ""]]


def test_a_pool_without_groups_hears_nothing_of_them():
    result = sw.compare(policy(), policy(MEMORY=2048), machine(4, 8192), jobs([1024] * 20), seeds=2)
    assert result.by_group["group"].tolist() == ["<none>"] and not re.search(r"\bgroup", str(result))


@pytest.mark.parametrize(("freedom", "chance", "tabulated"), [(1, 0.01, 63.657), (9, 0.01, 3.250), (9, 0.001, 4.781)])
def test_students_t_is_that_of_the_tables(freedom, chance, tabulated):
    assert students_t(freedom, chance) == pytest.approx(tabulated, abs=1e-3)


def drawn(random, means):
    columns = pd.MultiIndex.from_product([[WAIT, WORK, ABANDONED], [f"g{number}" for number in range(len(means))]])
    waits = random.normal(means, 20, (10, len(means)))
    return pd.DataFrame(np.hstack([waits, np.ones_like(waits), np.zeros_like(waits)]), columns=columns)


def test_among_a_hundred_groups_chance_seldom_names_one_and_a_real_loss_is_still_found():
    """With bands for each group alone, 63% of such comparisons would name one."""
    random, alike, labels = np.random.default_rng(0), np.full(100, 100.0), pd.Series(["g0"])
    tables = (by_group(drawn(random, alike), drawn(random, alike), labels, ()) for _ in range(30))
    assert sum((table["effect"] != "").any() for table in tables) <= 2
    table = by_group(drawn(random, alike), drawn(random, np.append(200, alike[1:])), labels, ())
    assert table["group"][table["effect"] == "loses"].tolist() == ["g0"]


@pytest.mark.parametrize(("wait_s", "work", "effect"), [(200, 1000, "gains"), (100, 900, "mixed")])
def test_fewer_abandoned_jobs_excuse_a_groups_longer_waits_but_not_less_work(wait_s, work, effect):
    columns = pd.MultiIndex.from_product([[WAIT, WORK, ABANDONED], ["g0"]])
    before, after = (pd.DataFrame([row] * 10, columns=columns) for row in ([100.0, 1000, 30], [wait_s, work, 0.0]))
    assert by_group(before, after, pd.Series(["g0"]), ())["effect"][0] == effect


def test_a_history_that_contradicts_the_groups_shares_names_no_loser_by_them():
    run = sw.replay(policy(QUICK + quotas(20, 4)), POOL, TWO_GROUPS)
    history = TWO_GROUPS.assign(recorded_start_s=run.jobs["wait_s"])
    result = sw.compare(policy(QUICK + quotas(4, 20)), EVEN, POOL, history, seeds=3)
    assert result.standing == "contradicted" and "loses" not in result.verdict
    assert set(result.by_group["effect"]) == {""} and "not counted" in str(result)


@pytest.mark.parametrize("ending", ["html", "xlsx"])
def test_a_report_calls_a_group_by_one_pseudonym_even_if_its_name_is_a_word_of_htcondors(tmp_path, ending):
    def shares(small):
        lines = f"GROUP_QUOTA_cpus = 24\nGROUP_QUOTA_cpus.qzmark = {24 - small}\nGROUP_QUOTA_cpus.kflops = {small}"
        return policy(f"{QUICK}GROUP_NAMES = cpus, cpus.qzmark, cpus.kflops\n{lines}")

    named = TWO_GROUPS.assign(group=["cpus.qzmark", "cpus.kflops"] * 240)
    file = sw.report(sw.compare(shares(12), shares(8), POOL, named, seeds=3), tmp_path / f"report.{ending}")
    if ending == "xlsx":
        sheets = openpyxl.load_workbook(io.BytesIO(file.read_bytes()))
        text = " ".join(str(cell) for sheet in sheets for row in sheet.values for cell in row)
    else:
        text = re.sub(r"</?code>", "`", re.sub(r"<img[^>]*>", "", file.read_text()))
    assert not re.search("qz|kflops", text, re.IGNORECASE)
    loser = re.search(r"Group `(group\d\.group\d)` loses", text)[1]
    assert f"GROUP_QUOTA_{loser}".upper() in text.upper() and re.search(rf"{loser}(</td><td>| 240 )", text)


def test_charts_call_what_a_quota_withholds_neither_waste_nor_stranded():
    # Two jobs leave each machine no room for a third, but it is the quota that keeps the others waiting.
    capped = policy(QUICK + NO_LEFTOVERS + "GROUP_NAMES = a\nGROUP_QUOTA_a = 2")
    run = sw.replay(capped, POOL, jobs([7000] * 100, group="a"), assumptions=INSTANT)
    for resource in ("cpus", "memory"):
        assert "withheld by a group's quota" in ledger_panel(None, amounts_of(run), resource).title
    assert "Main cause: withheld by a group's quota" in leftovers_panel(run, 5000).title
    free = sw.replay(policy(), POOL, jobs([7000] * 100))
    assert "withheld" not in set(ledger_panel(None, amounts_of(free), "cpus").rows["line"])


def test_a_switch_that_ends_in_names_does_not_make_true_a_name(tmp_path):
    today = policy("ENABLE_LONG_NAMES = true\nGROUP_ACCEPT_SURPLUS = true")
    result = sw.compare(today, today.updated(GROUP_ACCEPT_SURPLUS="false"), POOL, TWO_GROUPS[:4], seeds=2)
    assert "GROUP_ACCEPT_SURPLUS,true,false" in sw.report(result, tmp_path / "knobs.csv", table="touched").read_text()


def test_a_verdict_names_three_losers_and_counts_the_rest():
    five = jobs([4096] * 480, group=list("abcde") * 96)
    verdict = sw.compare(policy(QUICK), policy(QUICK, MEMORY=4096), POOL, five, seeds=6).verdict
    assert verdict.count(" loses: ") == 3 and "It is also a loss for 2 more groups." in verdict
