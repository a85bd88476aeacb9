"""The explorer's diagnosis, and its changes to hardware, single classes and quotas."""

import random
import re
import subprocess
import sys
from html import unescape

import pandas as pd
import pytest

import slotwise as sw
from random_moves import DEFAULT, MODIFY, as_text
from recorded import SITE, TRIALS, trial_policy
from slotwise.figures import duration
from slotwise.model.pool import build_pool
from slotwise.views.explorer.hardware import Inventory, MachineClass
from slotwise.views.explorer.readings import idle_hardware
from slotwise.views.explorer.state import State, Where
from tables import jobs, policy

TODAY = policy(JOB_DEFAULT_REQUESTMEMORY="2000", VM_MEMORY=5000)
CLASSES = pd.DataFrame({"name": ["big", "small"], "count": [2, 3], "cpus": [16, 4], "ram_mib": [32000, 8000]})
JOBS = jobs([3000] * 40 + [None] * 20, peak_memory_mib=900)
STOCK = TRIALS / "stock"
pytestmark = pytest.mark.filterwarnings("ignore::slotwise.InputWarning")


def opened(*arguments):
    explorer = sw.explore(*arguments)
    explorer.wait()
    return explorer


@pytest.fixture(scope="module")
def shared():
    return opened(TODAY, CLASSES, JOBS)


@pytest.fixture
def explorer(shared):
    yield shared
    shared.reset()
    shared.knobs.is_alone.value, shared.knobs.machine_class.value = False, "big"


def type_hardware(explorer, name, field, text):
    explorer.results.hardware._handle_custom_msg({"name": name, "field": field, "text": text}, [])


def slots(explorer):
    proposal = explorer.study.proposal
    table = build_pool(proposal.policy, proposal.machines, explorer.baseline).slots
    return list(zip(table["cpus"], table["memory_mib"], strict=True))


def state_of(today, machines=CLASSES, history=JOBS):
    scenario = sw.Scenario(today, machines, history)
    return State.of_study(sw.Study(scenario, scenario))


def memory_mib(state):
    """By machine."""
    return state.history.pool_of(state.candidate).advertised_mib.tolist()


def one_by_one(count, prefixes=("node",)):
    """Synthetic: no two machines have the same RAM."""
    names = [f"{prefixes[number % len(prefixes)]}{number:02}.example.org" for number in range(count)]
    ram_mib = [(16384, 65536)[number % 2] - number for number in range(count)]
    return pd.DataFrame({"name": names, "cpus": 8, "ram_mib": ram_mib})


def test_it_opens_with_the_diagnosis_whose_button_tries_its_lines():
    today = policy(JOB_DEFAULT_REQUESTMEMORY=8192)
    inputs = today, CLASSES, sw.mix([{"count": 900, "peak_memory_mib": 1000, "runtime_s": 3600}], days=1)
    explorer, diagnosis = opened(*inputs), sw.diagnose(*inputs)
    assert f"{diagnosis.idle_core_hours:,.0f} core-hours. Unchecked" in explorer.results.headline.value
    assert ": the default request</h4>" in explorer.results.text.value
    request = explorer.results.text.value.partition('data-request="')[2].partition('"')[0]
    assert unescape(request) == f'["try", "{DEFAULT} = 1024"]'
    explorer.gestures._handle_custom_msg({"request": ["try", f"{DEFAULT} = 1024"]}, [])
    assert explorer.proposal == diagnosis.proposals[0]
    assert explorer.knobs.controls[DEFAULT].slider.value == 1024


def test_todays_wait_is_provisional_until_it_is_the_backtests():
    inputs = trial_policy("stock"), sw.read_machines(STOCK / "status.txt.gz"), sw.read_jobs(STOCK / "history.txt.gz")
    explorer = sw.explore(*inputs)
    explorer.wait()
    wait_s = sw.backtest(*inputs).table.set_index("figure")["replayed"]["wait"]
    assert f"Mean wait{duration(wait_s)}today" in as_text(explorer.results.headline.value)
    assert "slotwise-provisional" not in explorer.results.headline._dom_classes
    with explorer._lock:
        explorer.knobs.controls[DEFAULT].slider.value = 4096
        assert "Mean wait≈" in as_text(explorer.results.headline.value)
        assert "slotwise-provisional" in explorer.results.headline._dom_classes


@pytest.mark.parametrize(
    ("knob", "away", "home"), [(DEFAULT, 4096, 2000), (MODIFY, 1024, 128), ("MEMORY", 1.5, 1), ("VM_MEMORY", 512, 5000)]
)
def test_a_slider_that_is_dragged_back_to_the_stop_nearest_today_leaves_no_change(explorer, knob, away, home):
    slider = explorer.knobs.controls[knob].slider
    slider.set_state({"value": away})
    assert explorer.proposal != TODAY
    slider.set_state({"value": round(home / slider.step) * slider.step})
    assert (explorer.knobs.config.text.value, slider.value) == ("", home)


def test_with_no_vm_job_the_control_counts_the_vms_that_would_fit(explorer):
    control = explorer.knobs.controls["VM_MEMORY"]
    assert control.reading.value.startswith("4 VMs of 1,024 MiB")
    control.slider.value = 30720
    assert control.reading.value.startswith("16 VMs")  # One for each core.
    assert sw.vms(explorer.proposal, CLASSES, 1024)["vms_that_fit"][0] == 16


def test_a_class_keeps_its_own_line_unless_it_is_the_one_shown(explorer):
    knobs = explorer.knobs
    knobs.is_alone.value = True
    knobs.controls["MEMORY"].slider.value = 2
    knobs.controls[DEFAULT].slider.value = 1024
    assert slots(explorer) == [(16, 64000)] * 2 + [(4, 8000)] * 3
    assert explorer.proposal.expand(DEFAULT) == "1024"
    knobs.is_alone.value, knobs.machine_class.value = False, "small"
    knobs.controls["MEMORY"].slider.value = 1.5
    assert slots(explorer) == [(16, 64000)] * 2 + [(4, 12000)] * 3
    knobs.machine_class.value = "big"
    knobs.controls["MEMORY"].slider.value = 1.25
    assert slots(explorer) == [(16, 40000)] * 2 + [(4, 10000)] * 3
    assert "#@" not in knobs.config.text.value


@pytest.mark.parametrize("prefixes", [("node",), ("cpu", "fat")])
@pytest.mark.parametrize("shares_a_config", [False, True])
def test_a_class_of_machines_that_are_listed_one_by_one_can_be_changed_alone(prefixes, shares_a_config):
    machines, today = one_by_one(14, prefixes), policy()
    if shares_a_config:  # As on a site, where one config goes by the name of its first machine.
        first = machines["name"][0]
        today = today.updated(where=first, RESERVED_MEMORY=0)
        today = sw.Policy("25.7", today.statements, (first,), (), tuple((name, first) for name in machines["name"]))
    explorer = sw.explore(today, machines, JOBS)
    explorer.knobs.machine_class.value, explorer.knobs.is_alone.value = "8 cores, 16 GiB", True
    explorer.knobs.controls["MEMORY"].slider.value = 2
    assert [mib for _, mib in slots(explorer)] == [mib * 2 if mib < 20000 else mib for mib in machines["ram_mib"]]


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("count", "+10", [(16, 32000)] * 12),
        ("count", "0", []),
        ("cpus", " 32 ", [(32, 32000)] * 2),
        ("ram_mib", "x2", [(16, 64000)] * 2),
        ("ram_mib", "64", [(16, 65536)] * 2),
        ("ram_mib", "96,000 MiB", [(16, 96000)] * 2),
        ("ram_mib", "+1GB", [(16, 33024)] * 2),
    ],
)
def test_a_cell_of_the_hardware_makes_a_proposal(explorer, field, text, expected):
    type_hardware(explorer, "big", field, text)
    assert slots(explorer) == expected + [(4, 8000)] * 3
    assert explorer.run.pool.slots["memory_mib"].sum() == sum(mib for _, mib in expected) + 24000
    assert explorer.error.value == ""


@pytest.mark.parametrize(
    ("field", "text"), [("count", "-3"), ("count", "1.5"), ("cpus", "0"), ("cpus", "many"), ("ram_mib", "64000")]
)
def test_a_cell_that_cannot_be_meant_changes_nothing_and_says_why(explorer, field, text):
    explorer.results.view.value = "Hardware"
    type_hardware(explorer, "big", field, text)
    assert explorer.state.is_today
    assert text in explorer.results.hardware.shown["mistake"]


def test_todays_ram_as_shown_is_no_change(explorer):
    type_hardware(explorer, "big", "ram_mib", "x2")
    type_hardware(explorer, "big", "ram_mib", "31.2")
    assert explorer.state.is_today


def test_added_machines_have_their_classes_config_and_the_old_one_keeps_its_name(tmp_path):
    site = sw.read_site(SITE)
    explorer = opened(site)
    before = slots(explorer)
    type_hardware(explorer, "node01.example.org", "count", "+2")
    explorer.results.hardware._handle_custom_msg({"name": "fat"}, [])
    type_hardware(explorer, "fat", "ram_mib", "16")
    node01, *node02 = before
    assert node01 == (6, 10240)
    assert slots(explorer) == [node01, *node02, node01, node01, (6, 1.25 * 16384)]
    assert explorer.run.pool.machines["has_config"].all()
    assert "node01.example.org" in set(explorer.run.pool.machines["machine"])
    assert explorer.comparison.standing == sw.compare(site, site).standing
    explorer.study.save(tmp_path / "study")
    assert sw.explore(tmp_path / "study").state.change.hardware == explorer.state.change.hardware


def test_added_machines_read_the_lines_of_their_class_where_there_are_no_slot_ads():
    state = state_of(TODAY.updated(where="big", MEMORY=50_000)).with_new_class("fat", "big")
    assert memory_mib(state) == [50_000] * 2 + [8000] * 3 + [50_000]


def test_cores_that_a_fixed_num_cpus_hides_are_no_gain_until_that_line_changes():
    state = state_of(*sw.read_site(SITE)).with_hardware("node01.example.org", "cpus", "12")  # It has NUM_CPUS = 6.
    assert state.history.pool_of(state.candidate).slots["cpus"][0] == 6
    assert "offers jobs none of the new cores" in idle_hardware(state)[0]
    state = state.with_text("#@ for execute machines of class node01.example.org\nNUM_CPUS = 12")
    assert state.history.pool_of(state.candidate).slots["cpus"][0] == 12
    assert not idle_hardware(state)


def test_machines_that_have_left_are_not_counted_or_refitted_and_have_no_quota():
    machines = one_by_one(14).assign(
        ram_mib=16384, from_s=[0] * 10 + [60] * 4, until_s=[None] * 6 + [50] * 4 + [None] * 4
    )
    explorer = sw.explore(policy("GROUP_NAMES = bio\nGROUP_QUOTA_DYNAMIC_bio = 0.5"), machines, JOBS)
    assert explorer.state.history.inventory.classes["8 cores, 16 GiB"].count == 10
    assert explorer.knobs.quotas.reading.value.endswith("80 cores: bio 40.")
    type_hardware(explorer, "8 cores, 16 GiB", "ram_mib", "x2")
    assert memory_mib(explorer.state) == [32768] * 6 + [16384] * 4 + [32768] * 4


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    "names", [("epyc", "epyc.v2"), ("rack[1-4]", "rack1"), ("Big", "big"), ("a*", "ab"), ("a\nSTART = false", "b")]
)
def test_a_line_for_one_class_is_refused_where_its_name_stands_for_another_too(names, count):
    state = state_of(TODAY, CLASSES.assign(name=names, count=count)).with_knob("MEMORY", "9", Where(names[0], True))
    assert state.is_today
    assert "this class alone" in state.change.mistakes["MEMORY"].error


def test_a_new_class_follows_its_model_until_it_has_a_line_of_its_own():
    state = state_of(TODAY).with_new_class("fat", "big").with_hardware("fat", "count", "2")
    state = state.with_knob("MEMORY", "40000", Where("big", True))
    assert memory_mib(state) == [40_000] * 2 + [8000] * 3 + [40_000] * 2
    state = state.with_knob("MEMORY", "60000", Where("fat", True)).with_knob("MEMORY", "50000", Where("big", True))
    assert memory_mib(state) == [50_000] * 2 + [8000] * 3 + [60_000] * 2
    assert not state.history.pool_of(state.candidate).notes
    assert "would reach that name" in state.with_new_class("fatter", "small").change.mistakes["the hardware"].error


def test_a_class_that_has_anothers_config_today_can_be_changed_alone():
    state = state_of(TODAY, CLASSES.assign(config_of=[None, "big"])).with_knob("MEMORY", "9000", Where("small", True))
    assert memory_mib(state) == [32_000] * 2 + [9000] * 3


def test_a_reopened_studys_line_for_a_class_of_several_names_is_still_its_controls():
    where = Where("8 cores, 16 GiB", True)
    study = state_of(TODAY, one_by_one(14)).with_knob("MEMORY", "20000", where).study
    reopened = State.of_study(study)
    assert reopened.with_knob("MEMORY", None, where).is_today
    assert reopened.with_knob("MEMORY", "30000", where).change.text.count("MEMORY") == 1


@pytest.mark.parametrize("release", ["9.0", "24.0"])
def test_one_class_can_have_its_own_memory_limit(release):
    today = policy(release=release, CGROUP_MEMORY_LIMIT_POLICY="none")
    lines = {"CGROUP_MEMORY_LIMIT_POLICY": "hard"}
    state = state_of(today).with_choice("CGROUP_.*", lines, Where("small", True))
    assert state.proposal == today.updated(where="small", **lines)
    assert "may go on in swap" in " ".join(sw.replay(state.proposal, CLASSES, JOBS).notes)


def test_a_drag_keeps_a_factor_on_what_each_class_has_today():
    explorer = sw.explore(TODAY.updated(where="big", MEMORY=20_000), CLASSES, JOBS)
    explorer.gestures._handle_custom_msg({"request": ["try", "MEMORY = 3 * ($(MEMORY:$(DETECTED_MEMORY)))"]}, [])
    explorer.knobs.controls["MEMORY"].slider.value = 2
    assert memory_mib(explorer.state) == [40_000] * 2 + [16_000] * 3


def test_there_is_no_plan_while_the_config_box_has_an_error(explorer):
    explorer.results.view.value = "Export"
    explorer.knobs.controls["MEMORY"].slider.value = 2
    explorer.knobs.config.text.value += "\nno config line"
    explorer.wait()
    assert as_text(explorer.results.text.value) == "There is no plan while the config box has an error."


@pytest.mark.parametrize("is_contradicted", [True, False])
def test_no_view_counts_a_gain_that_is_contradicted_or_assumed(is_contradicted, tmp_path):
    history = sw.mix([{"count": 300, "request_memory_mib": 1024, "peak_memory_mib": 1000, "runtime_s": 3600}], days=1)
    (tmp_path / "submit.conf").write_text("SCHEDD_INTERVAL = 300")
    today = sw.Policy.read(submit=tmp_path / "submit.conf", release="25.7")  # That of the machines is missing.
    if is_contradicted:
        today, history = policy(), history.assign(recorded_start_s=history["submit_s"] + 1, recorded_slot_mib=1024)
    scenario = sw.Scenario(today.updated(**{MODIFY: "quantize(RequestMemory, {8000})"}), CLASSES, history)
    explorer = opened(sw.Study(scenario, scenario, seeds=2))
    cards = explorer.results.text.value
    assert re.search(r"Possible cause( 1)?: rounding", cards) and "not counted</small>" in cards
    assert ("the history contradicts" if is_contradicted else "is assumed") in cards.partition("cannot tell what that")[
        2
    ]
    assert "slotwise-primary" not in cards and "<b>" not in cards.partition("The best mix")[0]
    explorer.results.view.value = "Jobs"
    with explorer._lock:
        explorer.knobs.controls[MODIFY].slider.value = 128
        assert ("The history contradicts" in explorer.results.headline.value) == is_contradicted
    explorer.wait()
    assert "None of this is established" in explorer.results.text.value


def test_more_ram_reaches_the_slots_of_machines_whose_config_is_not_known():
    site = sw.read_site(SITE)
    today = sw.Policy.of_parts([], site.policy.release, ("another",))
    explorer = sw.explore(today, site.machines, site.jobs)
    before = slots(explorer)
    for name in site.machines["name"]:
        type_hardware(explorer, name, "ram_mib", "x2")
    assert slots(explorer) == [(cpus, 2 * mib) for cpus, mib in before]


@pytest.mark.parametrize("seed", range(25))
def test_any_edits_give_machines_with_their_figures_and_are_found_again_in_them(seed):
    draw = random.Random(seed)
    machines = draw.choice([CLASSES, CLASSES.assign(count=1), one_by_one(14), one_by_one(14).assign(from_s=5.0)])
    inventory, edits = Inventory(build_pool(TODAY, machines), TODAY), ()
    if draw.randrange(2):
        edits = inventory.edited(edits, MachineClass("new", 2, 64, 9000, draw.choice(list(inventory.classes))))
    for old in draw.sample(list(inventory.classes.values()), len(inventory.classes)):
        count, cpus = draw.choice([old.count, old.count + 3, 1]), draw.choice([old.cpus, 24])
        edits = inventory.edited(edits, MachineClass(old.name, count, cpus, draw.choice([old.ram_mib, 50_000])))
    table, classes = inventory.machines_with(edits), inventory.classes_with(edits).values()
    assert table["count"] @ table["cpus"] == sum(each.count * each.cpus for each in classes)
    assert table["count"] @ table["ram_mib"] == pytest.approx(sum(each.count * each.ram_mib for each in classes), 0.001)
    assert inventory.edits_to(table) == edits


def test_a_study_whose_machines_the_table_cannot_show_is_refused():
    today = sw.Scenario(TODAY, CLASSES, JOBS)
    with pytest.raises(sw.InputError, match="compare"):
        sw.explore(sw.Study(today, sw.Scenario(TODAY, CLASSES.assign(gpus=1), JOBS)))


def test_quotas_have_controls_only_where_there_are_groups(explorer):
    assert "slotwise-without-groups" in explorer.knobs.folded._dom_classes
    lines = "GROUP_NAMES = bio, phys, phys.higgs\nGROUP_QUOTA_bio = 11\nGROUP_QUOTA_DYNAMIC_phys = 1\n"
    today = policy(lines + "GROUP_QUOTA_DYNAMIC_phys.higgs = 0.5")
    explorer = sw.explore(today, CLASSES, JOBS.assign(group="bio"))
    quotas = explorer.knobs.quotas
    assert "slotwise-without-groups" not in explorer.knobs.folded._dom_classes
    quotas.controls[True].slider.value = 4
    assert quotas.reading.value == "Of the pool&#x27;s 44 cores: bio 4, phys 40, phys.higgs 20."
    assert (explorer.run.attempts["start_s"] < 600).sum() == 4
    quotas.takes_surplus.value = True
    assert (explorer.run.attempts["start_s"] < 600).sum() > 11
    quotas.group.value = "phys.higgs"
    for share in (0.1, 0.25):
        quotas.controls[False].slider.value = share
    assert explorer.knobs.config.text.value.lower().splitlines() == [
        *("group_quota_bio = 4", "group_accept_surplus_bio = true", "group_quota_dynamic_phys.higgs = 0.25")
    ]


_WHILE_COMPILING = """
import threading
import slotwise as sw
from slotwise.simulation import demand

reached = threading.Event()
demand.simulate = lambda *_: reached.set() or threading.Event().wait()
explorer = sw.explore(*sw.samples.case("overcommit-restart"))
assert reached.wait(200)
explorer.knobs.controls["MEMORY"].slider.value = 2
before = explorer.results.board.panels["fit"]
explorer.knobs.controls["MEMORY"].text.value = "3 * $(DETECTED_MEMORY)"
assert explorer.results.board.panels["fit"] != before
explorer.results.view.value = "Formulas"
explorer.results.wait()
assert "193" in "".join(cell.value for row in explorer.results.formulas.cells.values() for cell in row)
assert "Getting the replay ready" in explorer.results.headline.value and not explorer.error.value
"""


def test_the_fit_map_and_the_formulas_work_while_the_engine_is_not_ready():
    done = subprocess.run(
        [sys.executable, "-c", _WHILE_COMPILING], capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stderr
