"""A plan's files, really written and read back, give its proposal; its way back gives what was there."""

import os
import random
import subprocess

import pandas as pd
import pytest

import slotwise as sw
from config_trees import Site

POOL = pd.DataFrame({"name": ["small", "big"], "count": [3, 2], "cpus": [4, 32], "ram_mib": [16_000, 64_000]})
SEEDS = int(os.environ.get("SLOTWISE_TREE_SEEDS", "40"))
CONFIG_VAL = os.environ.get("SLOTWISE_CONDOR_CONFIG_VAL")
READ_BY = {
    "execute": ("STARTD", "MEMORY RESERVED_MEMORY CLAIM_WORKLIFE START PREEMPT WANT_HOLD STARTD_ATTRS SLOT_TYPE_1"),
    "submit": ("SCHEDD", "JOB_DEFAULT_REQUESTMEMORY SUBMIT_ATTRS JOB_TRANSFORM_NAMES SYSTEM_PERIODIC_REMOVE"),
    "manager": ("NEGOTIATOR", "NEGOTIATOR_INTERVAL DAEMON_LIST"),
}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_three_plans_in_a_row_give_their_proposals_and_each_way_back_the_policy_before(seed, tmp_path):
    dice = random.Random(seed)
    site, done = Site(dice, tmp_path), []
    for _ in range(3):
        today = site.read()
        proposal = site.proposal(dice, today)
        plan = sw.rollout(today, proposal, POOL)
        assert plan.faults == []
        done.append((plan, today, [host.contents() for host in site.hosts.values()]))
        site.follow(plan)
        assert site.read().diff(proposal) == {}
        if CONFIG_VAL:
            assert_htcondor_reads(site, proposal)
    for plan, today, contents in reversed(done):
        if len(plan.steps):
            site.go_back(plan)
        assert site.read().diff(today) == {}
        assert [host.contents() for host in site.hosts.values()] == contents


def assert_htcondor_reads(site, proposal):
    for label, host in site.hosts.items():
        role, _, name = label.partition(":")
        for daemon, knobs in [READ_BY[role]] if role else READ_BY.values():

            def value(knob, host=host, daemon=daemon):
                command = [CONFIG_VAL, "-subsystem", daemon, knob]
                return subprocess.run(command, env={"CONDOR_CONFIG": host.root}, capture_output=True, text=True).stdout

            machine = {"name": name or "any", "cpus": 1, "ram_mib": int(value("DETECTED_MEMORY"))}
            for knob in knobs.split():
                read = value(knob).replace("PelicanRetry", "")  # HTCondor adds that transform after all files.
                assert "".join(read.split()) == "".join((proposal.expand(knob, machine) or "").split()), knob
