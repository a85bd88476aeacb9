"""The shipped notebook in JupyterLab, on a real pool's output, used with mouse and keyboard."""

import os
import re

import pytest
from playwright.sync_api import expect

from browser import PATIENCE_S, explorer_page, find_chromium
from recorded import SAMPLES

REAL_POOL = {
    "today = None": "today = sw.Policy(release='25.7')",
    "machines = None": f"machines = sw.read_machines('{(SAMPLES / 'condor_status_long.txt').as_posix()}')",
    "jobs = None": f"jobs = sw.read_jobs('{(SAMPLES / 'condor_history_long.txt').as_posix()}')",
}
PATIENCE_MS = PATIENCE_S * 1000 / 4


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not find_chromium():
        reason = "Chromium is not on the PATH; install it, or set CHROMIUM to a browser like it"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with explorer_page(tmp_path_factory.mktemp("lab"), REAL_POOL) as (page, strays):
        yield page
        assert strays == []


@pytest.fixture
def page(lab):
    lab.get_by_role("button", name="Back to the baseline").click()
    expect(lab.locator(".slotwise-config")).to_contain_text("No change yet", timeout=PATIENCE_MS)
    lab.wait_for_function("!document.querySelector('.slotwise-board[aria-busy=true]')")
    return lab


def control(page, knob):
    return page.locator(f".slotwise-control.slotwise-{knob.lower()}")


def type_formula(page, knob, text):
    control(page, knob).get_by_role("textbox").fill(text)
    control(page, knob).get_by_role("textbox").press("Enter")


def drag(page, knob):
    handle = control(page, knob).locator(".noUi-handle")
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 90, box["y"], steps=4)
    page.mouse.up()
    # Positions on the way are sent too. The drag is over when the text has caught up with the last one.
    position = float(control(page, knob).locator(".widget-readout").inner_text())
    expect(control(page, knob).get_by_role("textbox")).to_have_value(
        re.compile(rf"\b{position:g}(?![\d.])"), timeout=PATIENCE_MS
    )


CONTROLS = [
    ("JOB_DEFAULT_REQUESTMEMORY", "1500 * RequestCpus", "memory"),
    ("MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory, {1024, 3000})", "memory"),
    ("MEMORY", "$(DETECTED_MEMORY) + 9000", "memory"),
    ("VM_MEMORY", "$(DETECTED_MEMORY) / 2", "vms"),
]


@pytest.mark.parametrize("by_mouse", [True, False], ids=["dragged", "typed"])
@pytest.mark.parametrize(("knob", "formula", "chart"), CONTROLS, ids=[knob for knob, _, _ in CONTROLS])
def test_a_control_changes_its_charts_figures(page, knob, formula, chart, by_mouse):
    figures = page.locator(f".slotwise-panel.slotwise-{chart} svg .mark-text.role-mark")
    before = figures.text_content()
    if by_mouse:
        drag(page, knob)
    else:
        type_formula(page, knob, formula)
    expect(figures).not_to_have_text(before, timeout=PATIENCE_MS)
    expect(page.locator(".slotwise-config")).to_contain_text(f"{knob} = {'' if by_mouse else formula}")
    expect(control(page, knob).locator("mjx-container")).to_be_visible(timeout=PATIENCE_MS)


def test_the_staircase_and_the_machines_are_redrawn(page):
    shapes = [page.locator(f".slotwise-{chart} svg .role-mark").first for chart in ("staircase", "machines")]
    before = [shape.inner_html() for shape in shapes]
    type_formula(page, "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory, {3000})")
    expect(page.locator(".slotwise-staircase")).to_contain_text("up to 2,999 MiB", timeout=PATIENCE_MS)
    page.wait_for_function("!document.querySelector('.slotwise-board[aria-busy=true]')")
    assert all(shape.inner_html() != old for shape, old in zip(shapes, before, strict=True))


def test_a_mistyped_formula_shows_its_error_and_keeps_the_picture(page):
    picture = page.locator(".slotwise-board").inner_html()
    type_formula(page, "MEMORY", "1.5 * (<b>")
    expect(control(page, "MEMORY").locator(".slotwise-error")).to_contain_text("(<b>", timeout=PATIENCE_MS)
    assert page.locator(".slotwise-board").inner_html() == picture


@pytest.mark.parametrize(
    ("knob", "text"),
    [
        ("JOB_DEFAULT_REQUESTMEMORY", "2000"),
        ("MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory, {100})"),
        ("MEMORY", "1.33 * $(DETECTED_MEMORY)"),
        ("VM_MEMORY", "$(DETECTED_MEMORY) / 3"),
    ],
)
def test_a_value_between_a_sliders_stops_stays_as_typed(page, knob, text):
    config = page.locator(".slotwise-config")
    type_formula(page, knob, text)
    expect(config).to_contain_text(f"{knob} = ", timeout=PATIENCE_MS)
    # Once a later edit has come back, so has anything that the slider sent by itself.
    other = "MEMORY" if knob == "VM_MEMORY" else "VM_MEMORY"
    type_formula(page, other, "32000 + 0")
    expect(config).to_contain_text("32000 + 0", timeout=PATIENCE_MS)
    expect(config).to_contain_text(f"{knob} = {text}")
    expect(control(page, knob).locator(".widget-readout")).to_be_hidden()
