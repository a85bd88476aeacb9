"""Studies and charts of a pool whose machines come and go."""

import pandas as pd
import pytest

import slotwise as sw
from slotwise.views import wording
from slotwise.views.charts.leftovers import leftovers_panel
from slotwise.views.charts.machine_map import machine_panels
from slotwise.views.charts.over_time import timeline_panel
from tables import INSTANT, jobs, machine, policy

POOL = pd.concat([machine(2, 2048, name="first", until_s=3200), machine(4, 4096, name="next", from_s=4800)])


@pytest.fixture(scope="module")
def run():
    return sw.replay(policy(), POOL, jobs([1024], runtime_s=9000), window=(0, 6400), assumptions=INSTANT)


def test_the_pool_is_described_by_its_mean_size(run):
    assert wording.pool_of(run) == "a changing pool of 2 machines with 2 cores on average"


def test_the_timeline_shows_the_pool_s_size(run):
    rows = timeline_panel(run, "cpus").rows
    tops = rows.groupby("start")["top"].max()
    assert list(tops) == pytest.approx([0.5] * 32 + [1] * 16)


@pytest.mark.parametrize(("time_s", "names"), [(1000, {"first"}), (4000, set()), (6000, {"next"})])
def test_a_moment_shows_only_the_machines_that_are_there(run, time_s, names):
    assert set(machine_panels(run, time_s)[0].rows["machine"]) == names
    free = leftovers_panel(run, time_s).rows.query("kind == 'what machines have free'")
    assert free["count"].sum() == len(names)


def test_vms_are_counted_whenever_a_machine_is_there():
    assert list(sw.vms(policy(VM_MEMORY=2048), POOL, 1024)["vms_that_fit"]) == [2, 2]


def test_a_knob_touches_the_jobs_that_it_would_in_a_pool_that_stays():
    proposal = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {1024})")
    queue = jobs([500] * 30 + [1024] * 10, runtime_s=100)
    result = sw.compare(policy(), proposal, machine(8, 8192, until_s=2000), queue, seeds=2)
    assert list(result.touched["jobs"]) == [30]
