import pytest
import vl_convert

import slotwise as sw
from tables import jobs, machine, policy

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


def test_the_staircase_states_the_worst_rounding(results):
    assert "127 MiB" in drawn(sw.charts.staircase(results[0]))


def test_the_charts_of_other_studies():
    sweep = sw.sweep(policy(), NODES, JOBS, MEMORY=[16384, 32768], CLAIM_WORKLIFE=[0, 1200], seeds=2)
    assert "CLAIM_WORKLIFE" in drawn(sw.charts.sweep(sweep))
    assert "RAM" in drawn(sw.charts.risk_against_overcommit(policy(), NODES, JOBS, [1, 2]))
    assert "VM_MEMORY" in drawn(sw.charts.vm_budgets(sw.vms(PROPOSAL, NODES, 4096)))


def test_a_map_of_10000_machines_stays_small():
    run = sw.replay(policy(), machine(8, 16384, count=10_000), jobs([3000] * 60_000))
    assert drawn(sw.charts.machine_map(run, time_s=1800)).count("<path") < 6000
