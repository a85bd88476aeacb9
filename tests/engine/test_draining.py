"""condor_defrag on one machine of four cores, whose one-core jobs end one after another."""

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, lines, machine, policy

NODE = machine(4, 8192)
DEFRAG = "DEFRAG_DRAINING_MACHINES_PER_HOUR = 6\nDEFRAG_MAX_CONCURRENT_DRAINING = 1\n"
SMALL = jobs([100] * 40, runtime_s=[1000, 1250, 1500, 1750, *[1000] * 36], user="small")
QUEUE = pd.concat([SMALL, jobs([100], submit_s=100, cpus=4, runtime_s=300, user="wide")], ignore_index=True)


def start_of_the_wide_job_s(site):
    return sw.replay(site, NODE, QUEUE).attempts.set_index("job").loc[[40], "start_s"].min()


def test_without_draining_a_whole_machine_job_starves():
    assert start_of_the_wide_job_s(policy()) > 10_000


def test_a_graceful_drain_evicts_at_once_by_default():
    attempts = sw.replay(policy(DEFRAG), NODE, QUEUE).attempts
    assert list(attempts["outcome"][:4]) == ["evicted"] * 4
    assert list(attempts["end_s"][:4] - attempts["start_s"][:4]) == pytest.approx([600 - 0.05 - 0.1] * 4)


def test_with_retirement_the_machine_empties_and_the_wait_is_booked_as_draining():
    site = policy(DEFRAG, MAXJOBRETIREMENTTIME=86400)
    first_s = sw.replay(site, NODE, QUEUE).attempts["start_s"][0]
    run = sw.replay(site, NODE, QUEUE, window=(first_s + 1000, first_s + 1750))
    assert lines(run, "cpus") == {"used": 2, "draining": 2}
    assert 1750 < start_of_the_wide_job_s(site) - first_s <= 1750 + 61


@pytest.mark.parametrize("knobs", [{"DEFRAG_DRAINING_SCHEDULE": "quick"}, {"MAXJOBRETIREMENTTIME": 500}])
def test_retirement_counts_from_the_start_and_only_in_a_graceful_drain(knobs):
    site = policy(DEFRAG + "MAXJOBRETIREMENTTIME = 86400", **knobs)
    assert list(sw.replay(site, NODE, QUEUE).attempts["outcome"][:4]) == ["evicted"] * 4


def test_a_drain_is_called_off_once_the_machine_counts_as_whole():
    site = policy(DEFRAG, MAXJOBRETIREMENTTIME=86400, DEFRAG_INTERVAL=600, DEFRAG_WHOLE_MACHINE_EXPR="Cpus >= 1")
    starts_s = sw.replay(site, NODE, SMALL).attempts["start_s"]
    assert starts_s[4] - starts_s[0] == pytest.approx(1200)  # The second poll, and the cycle that follows it.


@pytest.mark.parametrize(
    "knobs",
    [{"DEFRAG_REQUIREMENTS": "TotalCpus > 4"}, {"DEFRAG_MAX_CONCURRENT_DRAINING": 0}, {"DAEMON_LIST": "MASTER"}],
    ids=lambda knobs: next(iter(knobs)),
)
def test_what_keeps_a_machine_from_being_drained(knobs):
    assert sw.replay(policy(DEFRAG, **knobs), NODE, QUEUE).attempts.equals(sw.replay(policy(), NODE, QUEUE).attempts)


def test_the_machine_that_would_lose_least_is_drained():
    nodes = pd.DataFrame({"name": ["small", "large"], "cpus": [2, 8], "ram_mib": 8192})
    attempts = sw.replay(policy(DEFRAG), nodes, jobs([100] * 10), window=(0, 700)).attempts
    assert list(attempts["machine"][attempts["outcome"] == "evicted"]) == ["small"] * 2


def test_a_job_that_is_drained_away_for_ever_ends_as_a_loop():
    assert "loop" in sw.replay(policy(DEFRAG), NODE, jobs([100])).unfinished["reason"][0]
