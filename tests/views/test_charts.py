import re

import pytest
import vl_convert

import slotwise as sw
from slotwise.figures import duration
from tables import jobs, machine, policy
from trial_sites import site

NODES = machine(8, 16384, count=3)
JOBS = jobs([3000] * 60 + [500] * 20, peak_memory_mib=400, submit_s=range(0, 8000, 100))
PROPOSAL = policy(MEMORY="1.5 * $(DETECTED_MEMORY)", VM_MEMORY=8192)
OF_A_RUN = ["ledger", "ledger_over_time", "machine_map", "free_resources", "staircase", "request_against_use"]


def drawn(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])


@pytest.fixture(scope="module")
def results():
    return sw.replay(policy(), NODES, JOBS), sw.compare(policy(), PROPOSAL, NODES, JOBS, seeds=3)


@pytest.mark.parametrize("name", [*OF_A_RUN, "waits_by_size"])
def test_a_chart_of_a_replay_or_a_comparison_has_marks_a_title_and_tooltips(results, name):
    for result in results:
        chart = getattr(sw.charts, name)(result)
        assert "aria-roledescription" in drawn(chart).partition("role-mark")[2]
        assert "role-title" in drawn(chart)
        assert '"tooltip"' in chart.to_json()


@pytest.mark.parametrize("up_to_mib", [None, 100_000])
def test_the_staircase_states_the_worst_rounding(results, up_to_mib):
    assert "127 MiB" in drawn(sw.charts.staircase(results[0], up_to_mib))


def test_the_charts_of_other_studies():
    sweep = sw.sweep(policy(), NODES, JOBS, MEMORY=[16384, 32768], CLAIM_WORKLIFE=[0, 1200], seeds=2)
    assert "CLAIM_WORKLIFE" in drawn(sw.charts.sweep(sweep))
    assert "RAM" in drawn(sw.charts.risk_against_overcommit(policy(), NODES, JOBS, [1, 2]))
    assert "VM_MEMORY" in drawn(sw.charts.vm_budgets(sw.vms(PROPOSAL, NODES, 4096)))


def test_a_map_of_10000_machines_stays_small():
    run = sw.replay(policy(), machine(8, 16384, count=10_000), jobs([3000] * 60_000))
    assert drawn(sw.charts.machine_map(run, time_s=1800)).count("<path") < 6000


def title(chart):
    return " ".join(chart.title.text)


def test_a_sweep_names_its_best_point_in_full_and_marks_today():
    crowded = jobs([8000] * 30)
    result = sw.sweep(policy(), NODES, crowded, MEMORY=["1 * 16384", "4 * 16384"], CLAIM_WORKLIFE=[1200], seeds=2)
    chart, shortest_s = sw.charts.sweep(result, "mean_wait_s"), result.table["mean_wait_s"].min()
    assert (
        title(chart)
        == f"Mean wait: the lowest is {duration(shortest_s)}, with MEMORY = 4 * 16384 and CLAIM_WORKLIFE = 1200"
    )
    assert {(row["x"], row["y"]) for row in chart.datasets["rows"]} == {("1", "1200 (today)"), ("4", "1200 (today)")}
    assert title(sw.charts.sweep(result, "attempts_killed")) == "Attempts killed: 0 at every point"


def test_the_titles_of_a_diagnosis_a_recommendation_and_advice():
    crowded = jobs([8000] * 200, peak_memory_mib=1000, submit_s=range(0, 20_000, 100), user="ann")
    found = sw.recommend(policy(), NODES, crowded, space={"MEMORY": ["2 * $(DETECTED_MEMORY)"]})
    best = found.diagnosis.table.sort_values("share").iloc[-1]
    work = found.trade_off.set_index("is_pick")["finished_core_hours"]
    expected = [
        (
            sw.charts.causes(found.diagnosis),
            f"The best cure gains {best['share']:.0%} of the pool. The cause is {best['cause']}",
        ),
        (
            sw.charts.trade_off(found),
            f"Of 2 policies, the pick changes finished work by {work[True] / work[False] - 1:+.0%}",
        ),
        (
            sw.charts.advised_sizes(sw.advise(policy(), NODES, crowded)),
            "The median job here uses 12% of today's request",
        ),
    ]
    for chart, words in expected:
        assert title(chart) == words
        assert "aria-roledescription" in drawn(chart).partition("role-mark")[2] and '"tooltip"' in chart.to_json()


def test_the_titles_of_a_backtest_and_of_a_change_after_the_event():
    before, after = site("stock"), site("quantize-2048")
    backtest = sw.backtest(*before)
    gap = (backtest.busy_cores["recorded"] - backtest.busy_cores["replayed"]).abs().mean()
    assert f" is {gap:.0f} busy core" in title(sw.charts.busy_cores(backtest))
    sizes = backtest.slot_sizes
    missed = (sizes["recorded"] - sizes["replayed"]).clip(lower=0).sum() / sizes["recorded"].sum()
    assert f"matches {1 - missed:.0%} of" in title(sw.charts.slot_sizes(backtest))
    result = sw.verify(before, after)
    told = title(sw.charts.outcome(result))
    assert told.startswith("The history is nearer to the new policy in") and "old" not in told
    assert all((row.figure in told) == (row.nearer == "new") for row in result.table.itertuples())


def test_no_code_name_reaches_the_reader_of_a_chart_or_a_replay(results):
    charts = [getattr(sw.charts, name)(results[1]) for name in [*OF_A_RUN, "waits_by_size"]]
    texts = [" ".join(re.findall(r">([^<]+)<", drawn(chart))) for chart in charts]
    texts += [tip for chart in charts for tip in re.findall(r'"title": "(.*)"', chart.to_json())]
    assert not re.findall(r"\b(?:[a-z]+_[a-z_]+|baseline|cpus|saturated)\b", " ".join([*texts, str(results[0])]))


def test_a_class_that_is_not_there_is_refused(results):
    with pytest.raises(sw.InputError, match="no machine class"):
        sw.charts.staircase(results[0], machine_class="nodes")
