"""What is kept from one replay to the next never changes a result, and is bounded."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from slotwise.classad.binding import bind
from slotwise.classad.parser import parse
from slotwise.model import memo
from slotwise.model.ad_templates import describe
from slotwise.model.memo import Memo, checked_with_memo
from slotwise.model.pool import build_pool
from slotwise.model.shapes import merged
from slotwise.policy.knobs import KNOBS
from slotwise.rules import attributes as var

KNOBS_TRIED = int(os.environ.get("SLOTWISE_MEMO_KNOBS", 25))
MACHINES = pd.DataFrame({"name": ["a", "b"], "cpus": 8, "ram_mib": [16000, 24000], "Room": ["x", "y"]})
TODAY = sw.Policy("25.7").updated(JOB_DEFAULT_REQUESTMEMORY=2000, GROUP_NAMES="g, h", GROUP_QUOTA_g=8, GROUP_QUOTA_h=8)
EDITS = [
    {"JOB_DEFAULT_REQUESTMEMORY": 3000},
    {"MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory, {1500})"},
    {"START": "TARGET.Big =!= true || $(DETECTED_MEMORY) > 20000"},
    {"START": "TARGET.Weight > 1"},
    {"APPEND_REQUIREMENTS": 'TARGET.Room == "y"'},
    {"SUBMIT.APPEND_RANK": "TARGET.Memory"},
    {"SUBMIT_ATTRS": "Big", "Big": "true"},
    {"JOB_TRANSFORM_NAMES": "t", "JOB_TRANSFORM_t": "SET RequestMemory $(SIZE:2500)"},
    {"SIZE": 5000},
    {"SUBMIT_REQUIREMENT_NAMES": "r", "SUBMIT_REQUIREMENT_r": "RequestCpus < 2"},
    {"SUBMIT_REQUEST_MISSING_UNITS": "error"},
    {"GROUP_QUOTA_g": 3},
    {"GROUP_ACCEPT_SURPLUS": "true"},
    {"LICENCE_LIMIT": 2},
    {"MAX_JOBS_RUNNING": 5},
    {"SYSTEM_PERIODIC_REMOVE": "Weight == 2 && JobStatus == 1"},
    {"NUM_SLOTS": 4},
]
TEXTS = {
    "boolean": ["true", "false"],
    "size": ["1000", "2 GB", "MAX({1500, Weight * 1000})"],
    "condition": ["Weight =?= 1", "Weight =?= 1.0", 'TARGET.Room =?= "y"', 'TARGET.Room =?= "Y"', "Lacking > 3"],
    "formula": ["2", "Weight / 2", "Weight / 2.0"],
    "list": ["g", "Big"],
}


def history(count=60):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "submit_s": np.arange(count) * 20.0,
            "runtime_s": random.uniform(100, 900, count),
            "cpus": random.choice([1, 2], count),
            "request_memory_mib": random.choice([1000.0, 2000, 4000], count),
            "peak_memory_mib": random.uniform(500, 2500, count),
            "user": random.choice(["ann", "bob"], count),
            "group": random.choice(["g", "h"], count),
            "concurrency_limits": random.choice(["licence", None], count),
            "requirements_expr": random.choice(['TARGET.Room != "x"', "true"], count),
            "Weight": pd.array(random.choice([1, 2], count), "Int64"),
            "Mixed": pd.Series([1, "one"] * (count // 2), dtype=object),
        }
    )


def outcome(policy, jobs, machines=MACHINES, options=()):
    try:
        run = sw.replay(policy, machines, jobs, **{"baseline": TODAY, **dict(options)})
    except sw.InputError as error:
        return str(error)
    return run.attempts.to_csv(), run.ledger.to_csv(), run.unfinished.to_csv(), run.notes


def afresh(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memo, "MOST_CELLS", 0)
        return outcome(*arguments)


def random_cases(count):
    random = np.random.default_rng(1)
    for _ in range(count):
        knobs = {name: text for edit in random.choice(EDITS, random.integers(4)) for name, text in edit.items()}
        policy = TODAY.updated(**knobs).under(random.choice(["25.7", "9.0"], p=[0.9, 0.1]))
        yield policy, MACHINES.assign(until_s=[random.choice([np.nan, 700]), np.nan])


def test_policies_in_any_order_and_on_threads_replay_as_each_does_afresh():
    jobs, cases = history(), [(TODAY.updated(**edit), MACHINES) for edit in EDITS] + list(random_cases(20))
    expected = [afresh(policy, jobs, machines) for policy, machines in cases]
    assert len(set(expected)) > 20
    assert [outcome(policy, jobs, machines) for policy, machines in cases] == expected
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda case: outcome(case[0], jobs, case[1]), cases)) == expected


def cases_for_any_knob(random, count):
    """In pairs that differ only in a macro that the knob refers to."""
    for name in random.permutation([name for name, knob in KNOBS.items() if "<" not in name])[:count]:
        options = {
            "baseline": random.choice([TODAY, TODAY, None, TODAY.updated(**random.choice(EDITS))]),
            "presume_default": bool(random.integers(4)),
            "assumptions": random.choice([None, sw.Assumptions(image_size_kib=900_000, start_delay_s=30)]),
        }
        policy = TODAY.updated(**random.choice(EDITS) | {str(name): "$(SITE_VALUE)"})
        for text in random.choice(KNOBS[name].choices or TEXTS.get(KNOBS[name].type, ["1", "3", "700"]), 2):
            yield policy.updated(SITE_VALUE=str(text)), MACHINES, options


def test_no_knob_baseline_or_assumption_gets_an_earlier_calls_answer():
    jobs, cases = history(20), list(cases_for_any_knob(np.random.default_rng(2), KNOBS_TRIED))
    expected = [afresh(policy, jobs, *others) for policy, *others in cases]
    assert len(set(expected)) > 10
    assert [outcome(policy, jobs, *others) for policy, *others in cases] == expected


@pytest.mark.parametrize("through_its_array", [False, True])
@pytest.mark.parametrize(
    ("column", "cell"), [("runtime_s", 5000.0), ("requirements_expr", "false"), ("Weight", pd.NA), ("Mixed", True)]
)
def test_a_table_that_is_edited_in_place_is_read_again(column, cell, through_its_array):
    jobs, policy = history(), TODAY.updated(START="TARGET.Weight > 0 && TARGET.Mixed =!= true")
    before = outcome(policy, jobs)
    if through_its_array:
        jobs[column].array[0] = cell
    else:
        jobs.loc[0, column] = cell
    assert outcome(policy, jobs) == afresh(policy, jobs) != before
    assert outcome(policy, history()) == before


def test_a_results_table_can_be_edited_without_harm_to_later_replays():
    jobs = history()
    before = outcome(TODAY, jobs)
    queued = sw.replay(TODAY, MACHINES, jobs, baseline=TODAY).queued_jobs
    queued["cpus"] = 8
    assert outcome(TODAY, jobs) == before


def test_a_step_is_redone_only_for_a_knob_that_it_reads():
    calls, remembering = [], Memo()

    def step(config):
        calls.append(config.integer("CLAIM_WORKLIFE"))

    for knobs in ({}, {"MEMORY": 5}, {"CLAIM_WORKLIFE": "$(X:7)"}, {"CLAIM_WORKLIFE": "$(X:7)", "X": 8}, {}):
        remembering(step, TODAY.updated(**knobs).config)
    assert calls == [1200, 7, 8]


def test_another_rounding_redoes_no_step_for_the_jobs():
    jobs = history()
    first, second = (sw.replay(each, MACHINES, jobs, baseline=TODAY) for each in (TODAY, TODAY.updated(**EDITS[1])))
    assert first._intake is second._intake
    assert first._state.columns is second._state.columns


def test_another_default_keeps_the_columns_and_their_groups():
    jobs, key = checked_with_memo(history())[0].assign(request_memory_mib=np.nan), frozenset([var.REQUEST_CPUS])
    remembering, pool = Memo(), build_pool(TODAY, MACHINES)
    first, second = (
        merged(describe(each.config, pool, jobs, sw.Assumptions(), memo=remembering)[0], var.JOB)
        for each in (TODAY, TODAY.updated(**EDITS[0]))
    )
    assert [{form.request.value for form in side.forms} for side in (first, second)] == [{2000}, {3000}]
    assert first.columns.keys(key) is second.columns.keys(key)


def test_a_step_that_reads_all_settings_is_redone_for_any():
    remembering = Memo()

    def step(config):
        return len(config.settings)

    assert [remembering(step, each.config) for each in (TODAY, TODAY.updated(X=1))] == [4, 5]


def test_few_results_of_a_step_are_kept():
    remembering = Memo()
    results = [weakref.ref(remembering(np.array, [number])) for number in range(10)]
    assert sum(each() is not None for each in results) == memo.MOST_RESULTS_OF_A_STEP


def test_few_tables_are_kept_and_none_outlives_the_callers():
    tables = [history(count) for count in range(2, 22, 2)]
    kept = [weakref.ref(checked_with_memo(each)[1]) for each in tables]
    assert sum(each() is not None for each in kept) == memo.MOST_TABLES
    del tables
    gc.collect()
    assert all(each() is None for each in kept)


def test_a_tree_is_bound_again_where_an_attribute_behind_it_differs():
    tree, target = parse("A + 1"), {"b": parse("5")}
    ads = [{"a": parse("B")}, {"a": parse("B"), "b": parse("2")}, {"a": parse("B"), "b": parse("3")}, {"a": parse("B")}]
    assert [bind(tree, ad, target) for ad in ads] == [parse(f"{number} + 1") for number in (5, 2, 3, 5)]
