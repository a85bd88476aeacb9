"""The fit map, against arithmetic by hand and against replays of a full queue. The pools are synthetic."""

import os
import random
import re

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from random_configs import HALVES, MIXED, drawn_config
from slotwise.classad.binding import bind
from slotwise.classad.elementwise import values_of
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Variable
from slotwise.views.charts.fit_map import ASKED, CELL, DEFAULT, VM, fit_map_panel
from slotwise.views.drawing import chart_svgs
from tables import PARTITIONABLE, jobs, machine, policy

SEEDS = int(os.environ.get("SLOTWISE_FIT_SEEDS", 8))
MODIFY = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
STATIC = "use FEATURE : StaticSlots\n"
NODE = machine(8, 16_000)
DOUBLING = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A @=end\nEVALSET RequestMemory 2 * RequestMemory\n@end\n"


def cell(rules, cpus, request_mib, node=NODE):
    rows = fit_map_panel(rules, node, None, "node").rows
    return rows.set_index(["cpus", "request_mib"]).loc[cpus, request_mib]


@pytest.mark.parametrize(
    ("text", "cpus", "request_mib", "fit", "slot_mib", "idle_cpus", "idle_mib", "runs_out"),
    [
        ("", 1, 1024, 8, 1024, 0, 16_000 - 8192, "cores"),
        ("", 1, 4096, 3, 4096, 5, 16_000 - 3 * 4096, "memory"),
        ("", 4, 7168, 2, 7168, 0, 16_000 - 2 * 7168, "cores and memory"),
        # Three get 4,096. The 3,712 that are left take a fourth as it asked, unless the edit is a must.
        (f"{MODIFY} = quantize(RequestMemory, {{4096}})", 1, 2560, 4, 4096, 4, 3712 - 2560, "memory"),
        (
            f"{MODIFY} = quantize(RequestMemory, {{4096}})\nMUST_MODIFY_REQUEST_EXPRS = true",
            1,
            2560,
            3,
            4096,
            5,
            3712,
            "memory",
        ),
        (f"{MODIFY} = quantize(RequestMemory, {{1000, 3000}})", 1, 1280, 5, 3000, 3, 1000, "memory"),
        (f"{MODIFY} = quantize(RequestMemory, {{1000, 3000}})", 1, 5120, 2, 6000, 6, 4000, "memory"),
        ("MEMORY = 2 * $(DETECTED_MEMORY)\nRESERVED_MEMORY = 1000", 1, 4096, 7, 4096, 1, 31_000 - 7 * 4096, "memory"),
        (HALVES, 1, 5120, 2, 5120, 6, 16_000 - 2 * 5120, "memory"),
        (STATIC, 1, 512, 8, 2000, 0, 8 * (2000 - 512), "slots"),
        (MIXED, 1, 2048, 3, 3000, 2 + 1, 904 + 952, "memory"),
        ("START = MY.Cpus > 6 || DynamicSlot =?= true", 1, 512, 2, 512, 6, 16_000 - 1024, "what the policy allows"),
        (DOUBLING, 1, 2048, 3, 4096, 5, 16_000 - 3 * 4096, "memory"),
    ],
)
def test_a_cell_by_hand(text, cpus, request_mib, fit, slot_mib, idle_cpus, idle_mib, runs_out):
    found = cell(policy(text), cpus, request_mib)
    expected = {"fit": fit, "slot_mib": slot_mib, "idle_cpus": idle_cpus, "idle_mib": idle_mib, "runs_out": runs_out}
    assert found[list(expected)].to_dict() == expected


def test_the_colour_is_the_larger_share_and_its_sign_says_of_what():
    assert cell(policy(), 1, 4096)["stranded"] == 5 / 8
    assert cell(policy(), 1, 1024)["stranded"] == -(16_000 - 8192) / 16_000


@pytest.mark.parametrize(
    ("text", "cpus", "request_mib", "runs_out"),
    [
        ("", 1, 16_384, "memory"),
        (HALVES, 8, 512, "cores"),
        (STATIC, 1, 2048, "memory"),
        ("START = TARGET.RequestMemory <= 3000", 1, 3072, ""),
        ("SUBMIT_REQUIREMENT_NAMES = A\nSUBMIT_REQUIREMENT_A = RequestCpus < 4", 4, 512, ""),
    ],
)
def test_a_request_that_never_starts_has_no_colour(text, cpus, request_mib, runs_out):
    found = cell(policy(text), cpus, request_mib)
    assert (found["fit"], found["runs_out"]) == (0, runs_out) and np.isnan(found["stranded"])


def assert_as_replayed(rules, node, rows):
    """Each kind of job has the machine to itself for a while, with more waiting than can fit."""
    slots = sw.slots(rules, node)
    cores, memory_mib = slots[["cpus", "memory_mib"]].sum()
    for row in rows.itertuples():
        queue = jobs([row.request_mib] * (cores + 1), cpus=row.cpus, runtime_s=10**5, user="user")
        started = sw.replay(rules, node, queue, window=(0, 5000)).attempts
        assert row.fit == len(started), row
        if row.fit:
            sizes_mib = started["slot_memory_mib"]
            assert (row.slot_mib, row.last_slot_mib) == (sizes_mib.max(), sizes_mib.min()), row
            if (slots["kind"] == "partitionable").all():
                assert row.idle_cpus == cores - started["slot_cpus"].sum(), row
                assert row.idle_mib == memory_mib - sizes_mib.sum(), row


@pytest.mark.parametrize("seed", range(SEEDS))
def test_cells_agree_with_a_replay_under_random_configs(seed):
    draw = random.Random(seed)
    text = drawn_config(draw)
    if "StaticSlots" not in text:
        text = draw.choice(["", "", HALVES, MIXED]) + text
        text += draw.choice(["", "\nMEMORY = 1.5 * $(DETECTED_MEMORY)", "\nRESERVED_MEMORY = 700"])
    print(text)
    rules = policy(text, draw.choice(["25.7", "24.0"]))
    node = machine(draw.choice([6, 8, 14]), draw.choice([9000, 16_384]), gpus=draw.choice([0, 2]))
    rows = fit_map_panel(rules, node, None, "node").rows
    starting = rows[rows["fit"] > 0]
    chosen = [rows.sample(2, random_state=seed), starting.sample(min(len(starting), 3), random_state=seed)]
    assert_as_replayed(rules, node, pd.concat(chosen))


@pytest.mark.parametrize("release", ["7.4", "7.8", "8.8", "10.0"])
@pytest.mark.parametrize("layout", ["", PARTITIONABLE])
def test_cells_agree_with_a_replay_under_old_releases(release, layout):
    rules, node = policy(layout, release), machine(4, 8000)
    rows = fit_map_panel(rules, node, None, "node").rows
    assert_as_replayed(rules, node, rows.query("cpus <= 2 and request_mib in (640, 3072)"))


def test_a_slot_that_depends_on_what_is_free_is_followed_job_by_job():
    found = cell(policy(f"{MODIFY} = max({{RequestMemory, TARGET.Memory / 2}})"), 1, 1024)
    assert (found["fit"], found["idle_mib"]) == (4, 976)  # 8,000, 4,000, 2,000 and 1,024.


def test_a_transform_that_reads_the_request_as_text_is_followed():
    text = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A @=end\nSET RequestMemory $(MY.RequestMemory)0\n@end\n"
    assert cell(policy(text), 1, 256, machine(1, 3000))[["fit", "slot_mib"]].tolist() == [1, 2560]


def test_lines_for_one_class_change_only_its_map():
    nodes = pd.DataFrame({"name": ["a", "b"], "count": 3, "cpus": 8, "ram_mib": 16_000})
    rules = policy().updated(where="b", RESERVED_MEMORY=8000)
    fits = [
        fit_map_panel(rules, nodes, None, name).rows.query("cpus == 1 and request_mib == 2048")["fit"].item()
        for name in "ab"
    ]
    assert fits == [7, 3]


def test_the_sites_jobs_are_sized_by_core_hours_and_those_on_the_default_move_with_it():
    today = policy(JOB_DEFAULT_REQUESTMEMORY=2048)
    history = jobs([None, 2048, 4000, 4000, 4100, 1000], cpus=[1, 1, 1, 1, 1, 3])
    for default_mib in (2048, 640):
        panel = fit_map_panel(today.updated(JOB_DEFAULT_REQUESTMEMORY=default_mib), NODE, history, "node", today)
        dots = panel.rows[panel.rows["kind"] != CELL][["kind", "cpus", "request_mib", "core_hours"]]
        expected = [[ASKED, 1, 4000, 2], [ASKED, 1, 4100, 1], [ASKED, 3, 1000, 3], [DEFAULT, 1, default_mib, 2]]
        assert sorted(dots.to_numpy().tolist()) == expected
    # Three get 4,096, and a fourth does not fit the 3,712 that are left. They are 2 of the 8 core-hours.
    assert panel.title == (
        "On node, jobs of 1 core and 4,000 MiB strand 62% of the cores. They are 25% of the site's core-hours"
    )


def test_the_title_counts_the_work_that_never_starts():
    title = fit_map_panel(policy(), NODE, jobs([4096, 1024, 1024, 20_000]), "node").title
    assert title.endswith("They are 25% of the site's core-hours, and 25% more never start there")


def test_many_rare_requests_share_their_marks_and_lose_no_core_hours():
    dots = fit_map_panel(policy(), NODE, jobs(range(1000, 3000)), "node").rows.query("kind != 'cell'")
    assert len(dots) < 50 and dots["core_hours"].sum() == 2000
    assert (dots["least_mib"].min(), dots["most_mib"].max()) == (1000, 2999)


def test_the_caption_says_when_more_than_size_decides():
    assert "START also" not in fit_map_panel(policy(START="RequestMemory < Memory"), NODE, None, "node").caption
    assert "START also reads Owner." in fit_map_panel(policy(START='Owner != "ann"'), NODE, None, "node").caption


def test_a_transform_does_not_act_twice_on_a_recorded_request():
    today, history = policy(DOUBLING), jobs([4096], recorded_start_s=0)
    dot = fit_map_panel(today, NODE, history, "node", today).rows.iloc[-1]
    assert dot["slot_mib"] == 4096 == sw.replay(today, NODE, history).attempts["slot_memory_mib"].item()


@pytest.mark.parametrize(
    ("text", "fit", "idle_cpus", "idle_mib", "runs_out"),
    [
        ("VM_MEMORY = 5000", 2, 6, 16_000 - 2 * 1920, "VM_MEMORY"),
        ("VM_MEMORY = 15000\nVM_MAX_NUMBER = 3", 3, 5, 16_000 - 3 * 1920, "VM_MAX_NUMBER"),
        ("VM_MEMORY = 30000", 8, 0, 16_000 - 8 * 1920, "cores and memory"),
        (f"{STATIC}VM_MEMORY = 2000", 1, 7, 16_000 - 1900, "VM_MEMORY"),
    ],
)
def test_a_mark_of_vms_keeps_to_their_budget(text, fit, idle_cpus, idle_mib, runs_out):
    guests = jobs([None] * 9, vm_memory_mib=1900)
    panel = fit_map_panel(policy(text), NODE, guests, "node")
    found = panel.rows.iloc[-1][["kind", "fit", "idle_cpus", "idle_mib", "runs_out"]].tolist()
    assert found == [VM, fit, idle_cpus, idle_mib, runs_out]
    assert len(sw.replay(policy(text), NODE, guests, window=(0, 3000)).attempts) == fit
    assert ("VMs of 1 core and 1,900 MiB strand" in panel.title) == (idle_cpus > 0)


def test_gpu_jobs_are_counted_and_not_drawn():
    panel = fit_map_panel(policy(), NODE, jobs([1024] * 3, request_gpus=[None, 2, 1]), "node")
    assert "Not shown: 2 jobs" in panel.caption and panel.rows["jobs"].sum() == 1
    assert panel.title == "On node, none of the marked jobs strands a core"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("", "1-core jobs fill every core at 1,792 MiB, and strand 12% of the cores at 2,048 MiB"),
        (STATIC, "1-core jobs fill every core at each size shown up to 1,792 MiB"),
        ("START = false", "no plain job can start"),
    ],
)
def test_the_title_with_no_history(text, title):
    assert fit_map_panel(policy(text), NODE, None, "node").title == f"On node, {title}"


def test_the_public_chart_shows_the_largest_classes():
    nodes = pd.DataFrame({"name": [f"n{cores}" for cores in range(1, 9)], "cpus": range(1, 9), "ram_mib": 4000})
    (svg,) = chart_svgs([sw.charts.fit_map(policy(), nodes, jobs([1000])).to_dict()])
    assert [f"On n{cores}," in svg for cores in range(1, 9)] == [False] * 2 + [True] * 6
    assert len(re.findall("<path[^>]*#15191D", svg)) == 6 + 1, "the job, once on each map and in the legend"
    assert "6 largest of 8 classes (92% of the" in svg  # 33 of 36 cores.


def test_an_unknown_class_is_named():
    with pytest.raises(sw.InputError, match="no machine class"):
        fit_map_panel(policy(), NODE, None, "other")


@pytest.mark.parametrize(
    "text",
    [
        "ifThenElse(x > y, x * 2 - y, max({x, y, 3}))",
        "(x / y > 1 && x != 4 && true) =?= true",
        "int(x > 2 ? x * 1.5 : y) + int(x / y > 0 ? x : 2.5)",
        "(x < 2.5 || undefined) && y >= 0",
        "isInteger(x % y) ? quantize(x, {2, 5}) : min({x, 1.5})",
        "(x > 0) =?= (y > 0)",
        "x * 4611686018427387904 + y",
        'x > 1 ? "text" : y',
    ],
)
def test_values_for_arrays_are_those_of_the_evaluator(text):
    x, y = Variable("job", "x"), Variable("job", "y")
    tree, points = bind(parse(text), {"x": x, "y": y}, {}), np.mgrid[-2:7, -1:4].reshape(2, -1)
    found = values_of([tree], {x: points[0], y: points[1]})[0].tolist()
    expected = [value_of(tree, variables={x: first, y: second}) for first, second in points.T.tolist()]
    assert list(map(repr, found)) == list(map(repr, expected))
