"""A replay, `explain` and `formula` follow a job the same way, on random configs. The configs are synthetic."""

import os
import random
import re

import pandas as pd
import pytest

import slotwise as sw
from random_configs import drawn_config

FIRST_SEED, SEEDS = int(os.environ.get("SLOTWISE_WAY_FIRST_SEED", 0)), int(os.environ.get("SLOTWISE_WAY_SEEDS", 30))
OWNERS = ("ua", "root", "ub")
TRIED_MIB = (1, 100, 101, 512, 513, 999, 1000, 1001, 2048, 2049, 2900, 3000, 3001, 4096, 4097, 6000, 6001, 8999)


def explained_mib(policy, node, submit_text, owner):
    try:
        size = sw.explain(policy, node, submit_text, user=owner).table["slot_memory_mib"].iloc[0]
    except sw.InputError as error:
        assert "the schedd refuses" in str(error)
        return None
    return sw.UNDEFINED if pd.isna(size) else size


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_one_slot_one_count_and_no_false_proof(seed):
    draw = random.Random(seed)
    config = drawn_config(draw)
    print(config)
    policy = sw.Policy.parse(config, release=draw.choice(["25.7", "25.7", "24.0"]))
    sizes = {"cpus": draw.choice([6, 8, 14]), "ram_mib": draw.choice([9000, 16384]), "gpus": draw.choice([0, 2])}
    node = pd.DataFrame([{"name": "node", **sizes}])
    request_mib, cpus = draw.choice([None, 300, 1000, 2500, 3000, 5000, 8900]), draw.choice([1, 1, 2, 3])
    owner = draw.choice(OWNERS)
    job = {"submit_s": 0, "runtime_s": 10_000, "cpus": cpus, "user": owner, "request_memory_mib": request_mib}

    started = sw.replay(policy, node, pd.DataFrame([job] * 16), window=(0, 5000)).attempts
    slot_mib = started["slot_memory_mib"].iloc[0] if len(started) else sw.UNDEFINED
    text = f"request_cpus = {cpus}\n" + (f"request_memory = {request_mib}\n" if request_mib else "") + "queue"
    told = explained_mib(policy, node, text, owner)
    assert (sw.UNDEFINED if told is None else told) == slot_mib

    values = {"RequestMemory": request_mib, "RequestCpus": cpus, "Owner": owner}
    for name, expected in (("slot", slot_mib), ("jobs_per_machine", len(started))):
        formula = sw.formula(policy, name, None if request_mib else text).on(node)
        if told is None and not request_mib:
            with pytest.raises(sw.InputError, match="the schedd refuses"):
                formula.at(**values)
            continue
        assert formula.at(**values) == expected
        if request_mib and "MY.Memory" not in config and not re.search("Tier|error", formula.text):
            assert sw.evaluate(formula.text, values) == expected, "the closed form, as it is printed"

    slot = sw.formula(policy, "slot").on(node)
    never_below, never_falls = slot.never_below_request(2), slot.never_falls(2)
    tier = draw.choice([{}, {"Tier": 2}, {"Tier": "gold"}])
    others = pd.DataFrame(
        [job | tier | {"user": user, "request_memory_mib": mib} for user in OWNERS for mib in TRIED_MIB]
    )
    others = others.assign(
        job=others.index, submit_s=1000 * others.index, runtime_s=10
    )  # Each finds the machine empty.
    attempts = sw.replay(policy.updated(CLAIM_WORKLIFE=0), node, others).attempts[["job", "slot_memory_mib"]]
    for _, got in others.merge(attempts, on="job").groupby("user"):
        assert not never_below or (got["slot_memory_mib"] >= got["request_memory_mib"]).all(), got
        assert not never_falls or got["slot_memory_mib"].is_monotonic_increasing, got
