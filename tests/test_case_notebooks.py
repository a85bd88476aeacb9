"""The five cases' notebooks: what their text claims, a cell shows; and in a browser their controls do as it says."""

import ast
import contextlib
import io
import re
from functools import cache
from urllib.parse import urlsplit

import nbformat
import pandas as pd
import pytest
from IPython.display import Markdown
from playwright.sync_api import expect, sync_playwright

from browser import PATIENCE_S, enter, find_chromium, require_chromium, server
from slotwise.bundled import NOTEBOOKS
from slotwise.views.notebook import LiveBox
from slotwise.workshop.course import copy_out

CASES = sorted(path.stem for path in (NOTEBOOKS / "cases").glob("*.ipynb"))

# Each claim as the text words it, and what the next cell must show. `...` stands for anything.
CLAIMS = {
    "request-memory": {
        "slots of 512, 512, 1024 and 3072 MiB. Three of them outgrow their slots, yet all four finish": (
            "no request 1 1 512 evicted...1 MiB 1 1 512 finished...1000 MiB 1 1000 1024 finished..."
            "3000 MiB 1 3000 3072 finished...no request 2 3174 3584 finished"
        ),
        "up to a multiple of 512 MiB": "512...1024...1536",
        "the default follows the job's usage": "MemoryUsage...ImageSize",
        "The slots are the same": "512 512 1024 3072 3584",
        "The test fails, so the startd refuses the job": "`Memory >= 3000` is false: `512 >= 3000`...refuses the job",
        "All eight start, and together they need 7,616 MiB more": "Jobs running 8...short of RAM 7,616",
        "jobs that ask for nothing": "short of RAM 7,616",
        "128, 128, 1024 and 3072. The kernel now enforces each slot's size, so it kills the first three jobs": (
            "1 MiB 1 1 128 killed...1024 killed...3072 finished...no request 2 128 128 killed"
        ),
        "now starts the job, but in 128 MiB": "It carves 128 MiB",
    },
    "vm-memory": {
        "Both slots now show `VM_Memory = 12`": "1 Claimed 12 2 Unclaimed 12",
        "With 4 cores the budget is 256 MiB, and no VM fits": "2 cores 1 12 VM_MEMORY...4 cores 0 256 VM_MEMORY",
        "a PC runs no VM at all. `check` finds both faults": "2 errors...runs no VM...vm-memory-per-core",
        "`VM_AvailNum = 10000`, which means no limit": "no limit...VM_AvailNum = 10000",
        "rises from 300": "VMs in the pool 300",
        "then run two VMs": "2 cores 1 1 12...4 cores 1 0 256...2 cores 1 2 24...4 cores 1 2 24",
        "the old formula still fits one VM": "pc 1 12 VM_MEMORY",
        "Today's releases refuse such a job": "no longer runs `vm_type = vmware`",
    },
    "job-vm-memory": {
        "One of them is `RequestMemory * 1024 >= ImageSize`": "pc01.example.org...RequestMemory * 1024 >= ImageSize",
        "That is where `JobVMMemory` comes in": "JobVMMemory",
        "The clause is true on all four slots": "`true`...4 of 4...condor_submit adds...ImageSize = 1",
        "one of the PC's four slots of 767 MiB, and the other three stay free": "slots 767 1...767 1...767 1...767 1",
        "rises from 0": "Slots on the PC 4...Slots matched 0",
        "would keep the job off the PC, because each slot has 767 MiB": "0 of 4...Memory = 767...none of the clauses",
        "the default request is 128 MiB": "RequestMemory = 128...TARGET.Memory >= RequestMemory",
    },
    "overcommit-restart": {
        "17 of 5200 and 4 of 2100. That leaves 700 MiB beside 11 idle cores": (
            "17 slots of 5200 MiB 4 slots of 2100 MiB Left of 97500 MiB: 700 MiB and 11 cores"
        ),
        "Those 11 cores are stranded": "Stranded for lack of memory",
        "It gives 169000 MiB": "169000",
        "reads `MEMORY` only when it starts": "only when it starts...shows `2.6...still follow `1.5",
        "falls from 11": "MiB advertised 97,500...Idle cores 11",
        "A peaceful restart loses no job": "peaceful restart loses no job, idles...A plain one evicts",
        "17 slots of 5248 and only 3 of 2176": "17 slots of 5248 MiB 3 slots of 2176 MiB",
        "still takes a restart": "only when it starts",
    },
    "image-size": {
        "idle for ever after one start. They came back to the queue at 1220.7, 1025.4 and 1220.7 MiB": (
            "1220.7 1 fits no slot...1025.4 1 fits no slot...1220.7 1 fits no slot...later 459.0 2 finished"
        ),
        "two static slots of 1004 MiB": "1 static 1 1004 2 static 1 1004",
        "rounds up to 1260000. A slot has only 1028096 KiB": "ImageSize` is false: `1028096 >= 1260000`",
        "rises from 1": "Jobs finished 1",
        "all four are killed and held": "first...held...second...held...third...held...later...held",
        "all four finish": "first...finished...second...finished...third...finished...later...finished",
        "matched and refused in each cycle, so the small job never gets": "large...refuses its claim...small...never",
    },
}

# The moves that the text asks for, in order: the control, its value, and what the figures beside it then are.
# The first figure is the one that the text names.
CURES = {
    "request-memory": [
        ("request_memory", "3000", {"MiB short of RAM": "0", "Jobs running": "5"}),
        ("default_request", "3072", {"MiB short of RAM": "0"}),
    ],
    "vm-memory": [("VM_MEMORY", "1024", {"VMs in the pool": "600", "MiB that the host keeps": "1,048"})],
    "job-vm-memory": [("analyzer", "7.5.1 or later", {"Slots matched": "4"})],
    "overcommit-restart": [
        ("command", "condor_restart", {"Idle cores": "0", "MiB short of RAM": "1,172"}),
        ("factor", "2.3", {"MiB short of RAM": "0", "Idle cores": "1"}),
    ],
    "image-size": [
        ("layout", "one partitionable slot (7.8)", {"Jobs finished": "4", "Cores in slots": "2"}),
        ("layout", "one slot, by NUM_CPUS = 1 (6.7)", {"Jobs finished": "4", "Cores in slots": "1"}),
    ],
}
MISTAKES = ["", "TARGET.Memory >=", "TARGET.Memory >= 1GB", "TARGET.Memory = 768", "(", "-1", "1e99", "2,048", "<b>é"]


def cells_of(case):
    return nbformat.read(NOTEBOOKS / "cases" / f"{case}.ipynb", 4).cells


def as_text(value):
    if isinstance(value, LiveBox):
        return re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", value.children[-1].value)
    if isinstance(value, Markdown):
        return value.data
    if hasattr(value, "mark") or hasattr(value, "layer"):
        return pd.DataFrame(value.to_dict(validate=False)["datasets"]["rows"]).to_string()
    return value.to_string() if isinstance(value, pd.DataFrame) else "" if value is None else repr(value)


@cache
def shown_after_each_text(case):
    """Each cell of text, with what the code after it prints and returns."""
    names, shown = {}, {}
    for cell in cells_of(case):
        if cell.cell_type == "markdown":
            text = cell.source
            continue
        *statements, last = ast.parse(cell.source).body
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(ast.unparse(statements), names)
            is_value = isinstance(last, ast.Expr)
            value = (eval if is_value else exec)(ast.unparse(last), names)
        shown[text] = " ".join(f"{printed.getvalue()} {as_text(value)}".split())
    return shown


@pytest.mark.parametrize("case", CASES)
def test_each_cell_shows_what_the_text_above_it_claims(case):
    _, *passages = shown_after_each_text(case).items()
    for (text, shown), (claim, expected) in zip(passages, CLAIMS[case].items(), strict=True):
        assert claim in text
        assert re.search(".*".join(map(re.escape, expected.split("..."))), shown), (claim, shown)


# What the kernel still has to answer, and each traceback or warning that it sends, to a cell or to the log.
WATCH_KERNEL = """() => {
    window.unanswered = new Set(); window.faults = [];
    jupyterapp.shell.currentWidget.sessionContext.session.kernel.anyMessage.connect((_, {msg, direction}) => {
        const kind = msg.header.msg_type;
        if (direction == 'send' && ['comm_msg', 'execute_request'].includes(kind)) unanswered.add(msg.header.msg_id);
        if (msg.content.execution_state == 'idle') unanswered.delete(msg.parent_header.msg_id);
        if (/^No such comm/.test(msg.content.text)) return;  // Lab asks for widgets before ipywidgets is imported.
        if (kind == 'error' || msg.content.name == 'stderr' || /Traceback/.test(msg.content.text))
            faults.push(JSON.stringify(msg.content));
    });
}"""
SETTLED = "async () => { do await new Promise(done => setTimeout(done, 40)); while (unanswered.size) }"
CONTROL = ".jp-OutputArea .lm-Widget:has(> .widget-label:visible)"
CHOICE, BOX = "button, input[type=radio], input[type=checkbox]", "input[type=text], [contenteditable=true]"


def settle(page):
    page.evaluate(SETTLED)
    assert page.evaluate("faults") == []


def run_notebook(page, case):
    page.evaluate(
        "async path => { await jupyterapp.commands.execute('docmanager:open', {path}) }", f"cases/{case}.ipynb"
    )
    page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
    page.evaluate(WATCH_KERNEL)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    settle(page)
    count = sum(cell.source.count("widgets.") for cell in cells_of(case))
    expect(page.locator(CONTROL)).to_have_count(count, timeout=PATIENCE_S * 1000)


def figure(page, control_name, label):
    cell = page.locator(".slotwise-live").filter(has=page.locator(f".widget-label:text-is('{control_name}')"))
    return cell.locator(f".tiles div:has(small:text-is('{label}')) b")


def follow_the_cure(page, case):
    text = " ".join(cell.source for cell in cells_of(case) if cell.cell_type == "markdown")
    at_first = {
        (name, label): figure(page, name, label).inner_text() for name, _, each in CURES[case] for label in each
    }
    for name, value, figures in CURES[case]:
        control = page.locator(CONTROL).filter(has=page.locator(f".widget-label:text-is('{name}')"))
        if control.locator(BOX).count():
            enter(control.locator(BOX), value)
        else:
            control.get_by_text(value).click()
        settle(page)
        for label, expected in figures.items():
            expect(figure(page, name, label)).to_have_text(expected)
        named = next(iter(figures))
        assert f"`{name}`" in text and re.search(rf"\*\*{named}\*\* \w+ (from \S+ )?to {figures[named]}\b", text)
    name, _, figures = CURES[case][0]
    named = next(iter(figures))
    assert re.search(rf"\*\*{named}\*\* \w+ from {at_first[name, named]} to", text)
    assert at_first[name, named] != figures[named]


def move_everything(page, control):
    """Whatever parts the control has. One with no part that is known here fails."""
    moves = 0
    for handle in control.locator(".noUi-handle").all():
        for key in ("Home", "ArrowRight", "End"):
            handle.press(key)
            settle(page)
            moves += 1
    for choice in control.locator(CHOICE).all():
        choice.click()
        settle(page)
        moves += 1
    for box in control.locator(BOX).all():
        for mistake in MISTAKES:
            enter(box, mistake)
            settle(page)
            moves += 1
    assert moves, control.inner_html()


def test_in_a_browser_each_cure_works_and_no_move_gives_a_traceback(tmp_path):
    require_chromium()
    copy_out(tmp_path, with_solutions=False)
    with server("lab", tmp_path) as (address, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        page.set_viewport_size({"width": 1200, "height": 4000})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(f"{address}lab?token={token}")
        page.wait_for_selector(".jp-Launcher")
        for case in CASES:
            run_notebook(page, case)
            follow_the_cure(page, case)
            page.screenshot(path=tmp_path / f"{case}.png")
            for control in page.locator(CONTROL).all():
                move_everything(page, control)
            if case == "job-vm-memory":
                answer = page.locator(".slotwise-live").last
                for typed, said in {"TARGET.Memory = 768": "write ==", "TARGET.Memory >= 767": "4 of 4"}.items():
                    enter(answer.locator(BOX), typed)
                    expect(answer).to_contain_text(said, timeout=PATIENCE_S * 1000)
            expect(page.locator(".jp-Notebook")).not_to_contain_text("Traceback")
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            page.evaluate("jupyterapp.shell.currentWidget.dispose()")
