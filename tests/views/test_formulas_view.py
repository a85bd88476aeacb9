"""The explorer's Formulas view. The pools are synthetic."""

import html
import os
import random
import re
import subprocess
import sys
import threading

import pandas as pd
import pytest

import slotwise as sw
from random_configs import HALVES, MIXED, drawn_config
from slotwise.views.explorer import formulas_sheet as sheet
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.formulas import FormulasView
from slotwise.views.explorer.formulas_sheet import Machine, Request
from tables import PARTITIONABLE, jobs, machine, policy

SEEDS = int(os.environ.get("SLOTWISE_FIT_SEEDS", 6))
MODIFY = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
NODE = machine(8, 16_000)
TODAY = sw.Scenario(policy(JOB_DEFAULT_REQUESTMEMORY=1000, VM_MEMORY=5000), NODE, jobs([2100, 2100, None]))


class Shown(FormulasView):
    """The view, with what it says as text."""

    def __init__(self):
        self.lock, self.errors = threading.RLock(), []
        self.background = Background(self.lock, self.errors.append)
        super().__init__(self.background)

    def settled(self, today=TODAY, machines=None, class_name="node", **knobs):
        self.draw(today, proposal(today, machines, **knobs), class_name, 2048)
        return self.waited()

    def waited(self):
        self.background.wait()
        assert not self.errors
        return self

    def figures_of(self, side):
        found = (re.search('"slotwise-figure">(.*?)</span>', pair[side].value) for pair in self.cells.values())
        return [each and each[1] for each in found]

    def lines(self, claims):
        shown = (line for line in claims.children if line.layout.display != "none")
        return {html.unescape(re.sub("<.*?>", "", line.children[0].value)): line.button for line in shown}


@pytest.fixture
def no_proofs(monkeypatch):
    """They take most of the time."""
    for name in ("claims_of", "claims_between"):
        monkeypatch.setattr(sheet, name, lambda *_: [])


def proposal(today, machines=None, **knobs):
    return sw.Scenario(today.policy.updated(**knobs), today.machines if machines is None else machines, today.jobs)


def has(widget, name):
    return f"slotwise-{name}" in widget._dom_classes


def one(rules, node=NODE, baseline=None):
    return Machine(rules, baseline or rules, tuple(node.to_dict("records")[0].items()))


def plain(latex):
    """As it would be typed, with ceil[] and floor[]."""
    for markup, text in [
        (r"\\mathrm\{(.*?)\}", r"\1"),
        (r"\\left|\\right|\{,\}", ""),
        (r"\\frac\{(.*?)\}\{(.*?)\}", r"\1 / \2"),
    ]:
        latex = re.sub(markup, text, latex)
    latex = re.sub(r"\\l(ceil|floor)\{(.*?)\}\\r(?:ceil|floor)", r"\1[\2]", latex)
    return latex.replace(r"\;", "").replace(r"\times", "*").replace(r"\bmod", "mod").replace("\\", "")


@pytest.mark.usefixtures("no_proofs")
def test_today_beside_the_proposal_for_the_commonest_request():
    view = Shown().settled(**{MODIFY: "quantize(RequestMemory, {4096})", "RESERVED_MEMORY": 1000})
    assert view.request == (1, 2100)
    assert view.figures_of(0) == ["16,000 MiB", "2,176 MiB", "7", "1", "5,000 MiB"]
    assert view.figures_of(1) == ["15,000 MiB", "4,096 MiB", "4", "4", "5,000 MiB"]  # Three rounded, and one as asked.
    assert [has(right, "differs") for _, right in view.cells.values()] == [True] * 5
    assert [has(right, "new-figure") for _, right in view.cells.values()] == [True, True, True, True, False]
    assert not any(has(right, "differs") for _, right in view.settled().cells.values())


def test_the_closed_forms_and_their_numbers():
    rules = policy(MEMORY="1.5 * $(DETECTED_MEMORY)", RESERVED_MEMORY=1000, VM_MEMORY="$(DETECTED_MEMORY) / 4")
    cells = sheet.cells_of(one(rules), Request(2, 7000), 1024)
    assert [plain(" ".join(each)) for row in sheet.ROWS for each in cells[row].maths] == [
        "memory = floor[1.5 * RAM] - reserve = floor[1.5 * 16000] - 1000 = 23000",
        "slot = 128 * ceil[request / 128] = 128 * ceil[7000 / 128] = 7040",
        "jobs = min(floor[memory / slot] + floor[memory mod slot / request], floor[cores / job cores])"
        " = min(floor[23000 / 7040] + floor[23000 mod 7040 / 7000], floor[8 / 2]) = 3",
        "stranded = job cores * (floor[cores / job cores] - jobs) = 2 * (floor[8 / 2] - 3) = 2",
        "budget = floor[RAM / 4] = floor[16000 / 4] = 4000",
        "VMs = min(room in slots, floor[budget / VM size]) = min(8, floor[4000 / 1024]) = 3",
    ]


def test_cases_are_shown_one_deep_and_in_words():
    ladder = policy(START="RequestMemory <= 9000", **{MODIFY: "quantize(RequestMemory, {1024, 4096})"})
    (slot,) = sheet.cells_of(one(ladder), Request(1, 2000), 1024)[sheet.SLOT].maths
    assert slot.closed_form.count(r"\begin{cases}") == 1 and plain(slot.with_numbers) == "= 4096"
    (count,) = sheet.cells_of(one(policy("use FEATURE : StaticSlots")), Request(1, 700), 1024)[sheet.JOBS].maths
    assert "1 geq 1 text{ and } 2000 geq 700" in plain(count.with_numbers)


@pytest.mark.usefixtures("no_proofs")
def test_the_request_can_be_changed_and_the_default_follows_each_policy():
    view = Shown().settled(JOB_DEFAULT_REQUESTMEMORY=3000)
    view.takes_default.value = True
    assert [view.waited().figures_of(side)[1] for side in (0, 1)] == ["1,024 MiB", "3,072 MiB"]
    view.takes_default.value, view.cpus.value, view.memory.value = False, 3, 500
    assert view.settled(RESERVED_MEMORY=1).figures_of(1)[1:3] == ["512 MiB", "2"]
    view.cpus.value = 9
    assert "never starts here: no slot has enough cores" in view.waited().cells[sheet.SLOT][0].value
    assert view.settled(sw.Scenario(TODAY.policy, NODE, jobs([700], cpus=2))).request == (2, 700)


def test_no_history_other_hardware_and_a_new_class():
    today = sw.Scenario(TODAY.policy, NODE, None)
    larger = pd.DataFrame({"name": ["node", "new"], "count": [2, 5], "cpus": [32, 4], "ram_mib": [20_480, 2048]})
    view = Shown().settled(today, larger)
    assert (view.request, view.figures_of(0)[2:4], view.figures_of(1)[2:4]) == ((1, None), ["8", "0"], ["20", "12"])
    view.settled(today, larger, "new")
    assert (view.figures_of(0), view.figures_of(1)[2]) == (["none", None, None, None, None], "2")
    assert not view.lines(view.claims[0]) and not view.lines(view.between)


@pytest.mark.usefixtures("no_proofs")
def test_lines_for_one_class_and_a_policy_that_no_startd_takes():
    nodes = pd.DataFrame({"name": ["a", "b"], "count": 3, "cpus": 8, "ram_mib": 16_000})
    today, view = sw.Scenario(TODAY.policy, nodes, TODAY.jobs), Shown()
    for name, memory in (("a", "16,000 MiB"), ("b", "32,000 MiB")):
        view.settled(today, class_name=name, where="b", MEMORY="2 * $(DETECTED_MEMORY)")
        assert view.figures_of(1)[0] == memory
    assert r"2 \times \mathrm{RAM}" in view.cells[sheet.MEMORY][1].value
    assert "leaves nothing usable" in view.settled(RESERVED_MEMORY=20_000).cells[sheet.MEMORY][1].value


def test_what_is_proved_the_worst_case_and_a_counterexample_that_can_be_followed():
    view = Shown().settled(**{MODIFY: "min({quantize(RequestMemory, {1000}), 4000})"})
    assert list(view.lines(view.claims[0])) == [
        "Proved No slot is smaller than its request.",
        "Proved Asking for more never gets less.",
        "Worst case 127 MiB is added: a request of 1 MiB gets 128 MiB.",
    ]
    assert list(view.lines(view.between)) == [
        "Counterexample Some jobs no longer start here. The smallest is a request of 4,001 MiB.",
        "Differs A request of 1 MiB gets 128 MiB today, and would get 1,000 MiB.",
    ]
    below = "Counterexample A slot can be smaller than its request: a request of 4,001 MiB is given 4,000 MiB."
    view.lines(view.claims[1])[below].click()
    assert "A request of 4,001 MiB starts on none of 1 machine" in view.waited().way.value
    assert "A request of 4,001 MiB starts on 1 of 1" in view.settled(RESERVED_MEMORY=1).way.value
    view.back.click()
    assert view.waited().figures_of(1)[0] == "15,999 MiB" and not has(view.proofs, "provisional")


def test_a_counterexample_takes_its_user_and_cores_along():
    view = Shown().settled(START='Owner != "ann" || RequestCpus < 3')
    (sentence, button), _ = view.lines(view.between).items()
    assert sentence.endswith('a request of 1 MiB and 3 cores with Owner = "ann".')
    button.click()
    assert re.findall("starts on (\\w+) of 1", view.waited().way.value) == ["none", "1"]


def test_a_job_is_followed_under_a_release_that_takes_no_units():
    view = Shown().settled(sw.Scenario(policy(release="7.4"), NODE, jobs([700])))
    view.follow.click()
    assert "A request of 700 MiB starts on 1 of 1" in view.waited().way.value


def test_nothing_is_claimed_of_a_transform_that_works_on_the_request_as_text():
    rules = policy("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A @=end\nSET RequestMemory $(MY.RequestMemory)0\n@end\n")
    assert sheet.cells_of(one(rules), Request(1, 300), 1024)[sheet.SLOT].figure == "3,072 MiB"
    assert [claim.verdict for claim in sheet.claims_of(one(rules))] == ["unknown"] * 3


def test_asking_for_more_can_get_less_where_the_rounding_no_longer_fits():
    claims = sheet.claims_of(one(policy(**{MODIFY: "RequestMemory + 1000"})))
    assert claims[1].sentence.endswith("a request of 15,000 MiB gets 16,000 MiB, but 15,001 MiB gets 15,001 MiB.")
    assert claims[1].job.attributes["RequestMemory"] == 15_001


@pytest.mark.usefixtures("no_proofs")
def test_an_earlier_answer_is_provisional_until_the_last_draw_has_settled():
    view = Shown().settled()
    with view.lock:
        view.draw(TODAY, proposal(TODAY, RESERVED_MEMORY=1000), "node", 2048)
        assert has(view.figures, "provisional") and has(view.proofs, "provisional")
    seen = []
    view.cells[sheet.MEMORY][1].observe(lambda _: seen.append(view.figures_of(1)[0]), "value")
    view.settled(RESERVED_MEMORY=2000)
    assert seen == ["14,000 MiB"] and not has(view.figures, "provisional") and not has(view.proofs, "provisional")


def test_users_text_stays_text():
    name = "<img src=x> $a$ \\(b\\)"
    today = sw.Scenario(TODAY.policy, NODE.assign(name=name), None)
    view = Shown().settled(today, class_name=name, START='Owner != "<img src=x>"')
    view.follow.click()
    texts = [view._heads[0].value, view.between.children[0].children[0].value, view.waited().way.value]
    assert all("&lt;img" in text and "<img" not in text and "$a$" not in text for text in texts)


def number(figure):
    return int(figure.removesuffix(" MiB").replace(",", ""))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_figures_are_those_of_a_replay_and_of_formula(seed):
    draw = random.Random(1000 + seed)
    text = drawn_config(draw)
    print(text := text if "StaticSlots" in text else draw.choice(["", "", HALVES, MIXED]) + text)
    rules, node = policy(text), machine(draw.choice([6, 8, 14]), draw.choice([9000, 16_384]))
    cpus, request_mib = draw.choice([1, 1, 2, 3]), draw.choice([None, 300, 1000, 2500, 3000])
    cells = sheet.cells_of(one(rules, node), Request(cpus, request_mib), 1024)
    started = sw.replay(rules, node, jobs([request_mib] * 16, cpus=cpus, runtime_s=10**4), window=(0, 5000)).attempts
    assert number(cells[sheet.JOBS].figure) == len(started)
    if len(started):
        assert number(cells[sheet.SLOT].figure) == started["slot_memory_mib"].iloc[0]
    for row, name in ((sheet.SLOT, "slot"), (sheet.JOBS, "jobs_per_machine"), (sheet.STRANDED, "stranded_cores")):
        if len(started) and request_mib:
            expected = sw.formula(rules, name).on(node).at(RequestMemory=request_mib, RequestCpus=cpus)
            assert number(cells[row].figure) == expected


@pytest.mark.filterwarnings("ignore::slotwise.InputWarning")
@pytest.mark.parametrize("release", ["7.4", "25.7"])
@pytest.mark.parametrize(
    "text",
    [
        "VM_MEMORY = 5000",
        "VM_MEMORY = 14000\nVM_MAX_NUMBER = 3\nVM_TYPE = xen",
        "VM_MEMORY = (50 * RAM) / (100 * NUMBER_OF_PROCESSORS)",
        f"{PARTITIONABLE}VM_MEMORY = 30000\n{MODIFY} = quantize(RequestMemory, {{4096}})",
        "VM_MEMORY = 30000\nSTART = TARGET.JobUniverse != 13",
        "VM_MEMORY = 30000\nNUM_SLOTS = 2",
    ],
)
def test_the_vms_are_those_of_vms(release, text):
    rules = policy(text, release)
    for size_mib in (900, 2500):
        assert one(rules).full.room_for_vms(size_mib).vms == sw.vms(rules, NODE, size_mib)["vms_that_fit"].item()


def test_a_pool_with_no_vms_says_what_budget_would_give_each_core_one():
    words = sheet.cells_of(one(policy()), Request(1, 1), 2048)[sheet.VMS].words
    assert "14,976 MiB would hold 7 VMs of 2,048 MiB" in words  # 8 * ((16,000 - 1,024) // 8)


WITHOUT_THE_ENGINE = """
import gc, threading, time
import numba.core.dispatcher
import slotwise as sw
from slotwise.views.charts.fit_map import fit_map_panel
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.formulas import FormulasView

def refuse(*_):
    raise AssertionError("compiled code was called")

numba.core.dispatcher.Dispatcher.compile = refuse
today = sw.Scenario(sw.samples.policy("campus"), sw.samples.machines("campus"), sw.samples.jobs("campus").head(500))
lock, errors = threading.RLock(), []
backgrounds = [Background(lock, errors.append) for _ in range(2)]
views = [FormulasView(each) for each in backgrounds]
for step in range(1, 7):
    policy = today.policy.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=f"min({{RequestMemory + {step}, 4000}})")
    with lock:
        for view in views:
            view.draw(today, sw.Scenario(policy, today.machines, today.jobs), "old-16", 1024)
    fit_map_panel(policy, today.machines, today.jobs, "old-16", today.policy)
    time.sleep(0.1 * step)
    gc.collect(1)
for view, background in zip(views, backgrounds):
    background.wait()
    assert "6 MiB is added" in view.claims[1].children[2].children[0].value, errors
    view.between.children[0].button.click()
    background.wait()
    assert "The nearest that would start" in view.way.value and not errors, errors
"""


def test_quick_draws_on_two_threads_need_no_compiled_code_and_crash_nothing():
    done = subprocess.run([sys.executable, "-c", WITHOUT_THE_ENGINE], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
